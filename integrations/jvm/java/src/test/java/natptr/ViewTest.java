package natptr;

import static org.junit.jupiter.api.Assertions.*;

import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.List;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.Pointer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Direct buffers, and views that do not own their memory. */
class ViewTest extends Balanced {
    /** What a getter such as {@code Mat.data} returns. */
    private static BytePointer unowned(long address, long size) {
        return new Kind.Owned(address, size);
    }

    @ParameterizedTest
    @EnumSource
    void aViewKeepsItsOwner(Kind kind) {
        BytePointer header = kind.allocate(8);
        long owner = header.address(), data = Rust.trackedBytes(100);
        long first = Rust.takeView(unowned(data, 100), header);
        long second = Rust.takeView(unowned(data + 10, 20), header);
        assertEquals(kind == Kind.FROM_RUST ? 108 : 100, Budget.totalBytes());
        Rust.put(second, 0, (byte) 5);
        assertEquals(5, Rust.get(first, 10));
        header.close();
        BytePointer back = Rust.give(second);
        Rust.forget(first);
        Rust.forget(second);
        assertEquals(0, Rust.frees(owner));
        back.close();
        assertEquals(1, Rust.frees(owner));
    }

    @Test
    void anOwnerKeepsWhatItsFieldsReferTo() {
        List<BytePointer> holder = List.of(Kind.NATIVE.allocate(16));
        long data = holder.get(0).address(), rust = Rust.takeView(unowned(data, 16), holder);
        holder = null;
        collectAll();
        assertEquals(0, Rust.frees(data));
        Rust.forgetOnRustThread(rust);
        collectUntil(() -> Rust.frees(data) == 1);
    }

    @Test
    void theOwnerCanCrossAfterItsView() {
        BytePointer java = Kind.NATIVE.allocate(16);
        long address = java.address(), view = Rust.take(java.asByteBuffer()), owner = Rust.take(java);
        Rust.forget(view);
        java.close();
        assertEquals(0, Rust.frees(address));
        Rust.forget(owner);
        assertEquals(1, Rust.frees(address));
    }

    @ParameterizedTest
    @ValueSource(longs = {0, 1})
    void aLongListOfOwnersEndsWithoutADeepStack(long nodeSize) {
        BytePointer node = Kind.NATIVE.allocate(1);
        long head = node.address(), nodes = Rust.trackedBytes(20_000);
        for (int index = 0; index < 20_000; index++) {
            long rust = Rust.takeView(unowned(nodes + index, nodeSize), node);
            node.close();
            node = Rust.give(rust);
            Rust.forget(rust);
        }
        assertEquals(0, Rust.frees(head));
        node.close();
        assertEquals(1, Rust.frees(head));
    }

    @Test
    void aMissingOwnerIsRefused() {
        BytePointer view = unowned(Rust.trackedBytes(8), 8), closed = new BytePointer(8);
        closed.close();
        assertFails(NullPointerException.class, "owner is null", () -> Rust.takeView(view, null));
        assertFails(NullPointerException.class, "Java has closed", () -> Rust.takeView(view, closed));
    }

    @Test
    void aWholeIsRefusedWhileRustHoldsAPart() {
        ByteBuffer whole = ByteBuffer.allocateDirect(64);
        long front = Rust.take(whole.duplicate().limit(32).slice());
        long back = Rust.take(whole.duplicate().position(32).slice());
        assertEquals(2, Budget.totalCount());
        Rust.forget(back);
        assertFails(IllegalStateException.class, "overlap", () -> Rust.take(whole));
        Rust.forget(front);
        assertEquals(0, Rust.touch(whole));
    }

    @Test
    void aBufferKeepsItsWindow() {
        FloatBuffer floats = ByteBuffer.allocateDirect(40).order(ByteOrder.nativeOrder()).asFloatBuffer();
        FloatPointer wrapped = new FloatPointer(floats).limit(8).position(3);
        floats.put(3, 1.5f).limit(8).position(3);
        for (Object source : List.of(floats, wrapped)) {
            try (FloatPointer back = (FloatPointer) Rust.echoAs(source, "f32")) {
                assertArrayEquals(window(wrapped), window(back));
                assertEquals(1.5f, back.get());
            }
        }
    }

    @Test
    void aBufferLivesUntilRustLetsGo() {
        ByteBuffer buffer = ByteBuffer.allocateDirect(64);
        WeakReference<ByteBuffer> watched = new WeakReference<>(buffer);
        Pointer wrapped = new BytePointer(buffer);
        long rust = Rust.take(wrapped);
        wrapped.deallocate();
        buffer = null;
        collectAll();
        assertNotNull(watched.get());
        Rust.forgetOnRustThread(rust);
        collectUntil(() -> watched.get() == null);
    }

    @Test
    void rustsMemoryBecomesABufferThatItsSlicesKeep() {
        long whole = Rust.allocateTracked(64), rust = Rust.withWindow(whole, 8, 24, 32);
        long address = Rust.window(rust)[0];
        ByteBuffer buffer = Rust.giveBuffer(rust);
        assertEquals(List.of(8, 24, 32), List.of(buffer.position(), buffer.limit(), buffer.capacity()));
        assertEquals(ByteOrder.nativeOrder(), buffer.order());
        Rust.put(rust, 0, (byte) 9);
        Rust.deallocate(rust);
        Rust.forget(rust);
        Rust.forget(whole);

        ByteBuffer slice = buffer.slice();
        buffer = null;
        collectAll();
        assertEquals(9, Rust.touch(slice));
        assertEquals(64, Budget.totalBytes());
        assertEquals(0, Rust.frees(address));
        Reference.reachabilityFence(slice);
        slice = null;
        collectUntil(() -> Rust.frees(address) == 1);
    }

    @Test
    void unfitBuffersAreRefused() {
        assertFails(IllegalArgumentException.class, "not direct", () -> Rust.take(ByteBuffer.allocate(8)));
        ByteBuffer readOnly = ByteBuffer.allocateDirect(8).asReadOnlyBuffer();
        assertFails(IllegalArgumentException.class, "read-only", () -> Rust.take(readOnly));
        assertFails(IllegalArgumentException.class, "read-only", () -> Rust.take(new BytePointer(readOnly)));

        long whole = Rust.allocate(64), inverted = Rust.withWindow(whole, 9, 8, 64);
        long bare = Rust.bare(0x1000), huge = Rust.withWindow(bare, 0, 0, 1L << 31);
        assertFails(IllegalArgumentException.class, "limit", () -> Rust.giveBuffer(inverted));
        assertFails(IllegalArgumentException.class, "32 bits", () -> Rust.giveBuffer(huge));
        List.of(whole, inverted, bare, huge).forEach(Rust::forget);
        assertEquals(0, Budget.totalBytes());
    }
}
