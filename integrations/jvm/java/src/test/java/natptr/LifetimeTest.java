package natptr;

import static org.junit.jupiter.api.Assertions.*;

import java.util.List;
import java.util.function.Consumer;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Each side lets go for itself, and the memory is freed once both have. */
class LifetimeTest extends Balanced {
    private static final byte MARK = 42;

    @ParameterizedTest
    @EnumSource
    void rustRetainsAndReleasesAPointerInNoScope(Kind kind) {
        BytePointer java = kind.allocate(64).put(MARK);
        long address = java.address(), rust = Rust.take(java);
        // Rust's own allocation keeps its own count, where 0 makes this the last release.
        assertEquals(kind == Kind.FROM_RUST, Rust.retainAndRelease(rust));
        Rust.forget(rust);
        assertEquals(0, Rust.frees(address));
        assertEquals(0, java.referenceCount());
        assertEquals(MARK, Rust.touch(java));
        java.close();
        assertEquals(1, Rust.frees(address));
    }

    @ParameterizedTest
    @EnumSource
    void javaLetsGoWhileRustHolds(Kind kind) {
        List<Consumer<BytePointer>> endings = List.of(
                BytePointer::close,
                BytePointer::deallocate,
                pointer -> pointer.getPointer(1).close(),
                pointer -> new IntPointer(new Pointer(pointer)).deallocate(),
                pointer -> new PointerScope().attach(pointer).close());
        for (Consumer<BytePointer> ending : endings) {
            BytePointer java = kind.allocate(64).put(MARK);
            long address = java.address(), rust = Rust.take(java);
            ending.accept(java);
            assertTrue(java.isNull());
            assertEquals(0, Pointer.totalCount());
            assertEquals(0, Rust.frees(address));
            assertEquals(MARK, Rust.get(rust, 0));
            Rust.forgetOnRustThread(rust);
            assertEquals(1, Rust.frees(address));
        }
    }

    @ParameterizedTest
    @EnumSource
    void theCollectorEndsOnlyJavasUse(Kind kind) {
        long rust = Rust.take(kind.allocate(64).put(MARK)), address = Rust.window(rust)[0];
        collectUntil(() -> Pointer.totalCount() == 0);
        assertEquals(0, Rust.frees(address));
        assertEquals(MARK, Rust.get(rust, 0));
        Rust.forget(rust);
        assertEquals(1, Rust.frees(address));
    }

    @ParameterizedTest
    @EnumSource
    void rustDeallocatesWhileJavaHolds(Kind kind) {
        BytePointer java = kind.allocate(64).put(MARK);
        long address = java.address(), rust = Rust.take(java);
        BytePointer given = Rust.give(rust);
        Rust.deallocate(rust);
        assertFails(NullPointerException.class, "released", () -> Rust.get(rust, 0));
        assertFails(NullPointerException.class, "released", () -> Rust.give(rust));
        java.close();
        assertEquals(0, Rust.frees(address));
        assertEquals(MARK, given.get());
        assertEquals(MARK, Rust.touch(given));
        given.close();
        assertEquals(1, Rust.frees(address));
        Rust.forget(rust);
    }

    @ParameterizedTest
    @EnumSource
    void oneAllocationHasOneBlockAndOneCharge(Kind kind) {
        try (BytePointer java = kind.allocate(64)) {
            long first = Rust.take(java), second = Rust.take(java.getPointer(8));
            try (BytePointer given = Rust.give(second)) {
                long third = Rust.take(given), fourth = Rust.take(java.asByteBuffer());
                assertEquals(64, Budget.totalBytes());
                assertEquals(1, Budget.totalCount());
                long guard = Rust.openGuard(first);
                for (long other : new long[] {second, third, fourth}) {
                    assertFails(IllegalStateException.class, "write guard", () -> Rust.openGuard(other));
                    Rust.forget(other);
                }
                Rust.forget(guard);
                Rust.forget(first);
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void releasedMemoryComesBackOnlyAfterItsGuard(Kind kind) {
        try (BytePointer java = kind.allocate(64).put(MARK)) {
            for (int round = 0; round < 3; round++) {
                long rust = Rust.take(java), guard = Rust.openGuard(rust);
                Rust.deallocate(rust);
                assertFails(IllegalStateException.class, "still open", () -> Rust.take(java));
                assertEquals(64, Budget.totalBytes());
                Rust.forget(guard);
                assertEquals(MARK, Rust.touch(java));
                Rust.forget(rust);
            }
        }
    }

    @ParameterizedTest
    @EnumSource
    void javasReferenceCountCarriesOn(Kind kind) {
        BytePointer java = kind.allocate(64).retainReference().retainReference();
        long address = java.address(), counted = Pointer.totalBytes();
        Rust.touch(java);
        assertEquals(counted, Pointer.totalBytes());
        assertFalse(java.releaseReference());
        assertEquals(0, Rust.frees(address));
        assertTrue(java.releaseReference());
        assertEquals(1, Rust.frees(address));
    }

    @ParameterizedTest
    @EnumSource
    void aViewOfAClosedPointerIsRefused(Kind kind) {
        BytePointer java = kind.allocate(64), view = java.getPointer(1).getPointer(1);
        java.close();
        assertFails(NullPointerException.class, "Java has closed", () -> Rust.take(view));
    }

    @ParameterizedTest
    @EnumSource
    void aJavaObjectThatIsAllocatedAgainKeepsBothApart(Kind kind) {
        BytePointer java = kind.allocate(64).put(MARK), stale = java.getPointer(1);
        long before = java.address(), old = Rust.take(java);
        long after = Kind.allocateInto(java, 32).address(), fresh = Rust.take(java);
        assertEquals(96, Budget.totalBytes());
        assertEquals(MARK, Rust.get(old, 0));
        assertFails(IndexOutOfBoundsException.class, "its owner has now", () -> Rust.take(stale));
        Rust.forget(old);
        Rust.forget(fresh);
        assertEquals(List.of(1, 0), List.of(Rust.frees(before), Rust.frees(after)));
        java.close();
        assertEquals(1, Rust.frees(after));
    }

    @ParameterizedTest
    @EnumSource(names = {"NATIVE", "CUSTOM"})
    void untrackedMemoryStaysUntracked(Kind kind) {
        BytePointer java = kind.allocate(64);
        long address = java.address();
        java.deallocate(false);
        Rust.touch(java);
        assertEquals(0, Pointer.totalCount());
        java = null;
        collectAll();
        assertEquals(0, Rust.frees(address));
    }

    @Test
    void theOwnerAddressStaysWhereAdaptersReadIt() throws ReflectiveOperationException {
        try (Kind.Owned java = new Kind.Owned(null)) {
            Rust.touch(Kind.allocateInto(java, 8));
            assertEquals(java.address(), java.ownerAddress());
        }
    }

    @Test
    void rustsScopesEndNoJavaPointer() {
        try (BytePointer given = Rust.freshInScope(16).put(MARK); BytePointer own = new BytePointer(16).put(MARK)) {
            assertEquals(MARK, Rust.touch(given));
            long rust = Rust.takeInScope(own);
            assertEquals(MARK, Rust.get(rust, 0));
            assertEquals(32, Budget.totalBytes());
            Rust.forget(rust);
        }
    }

    @Test
    @SuppressWarnings({"try", "unchecked"})
    void aGivenPointerJoinsTheInnermostScopeThatTakesIt() {
        BytePointer bytes;
        try (PointerScope outermost = new PointerScope()) {
            try (PointerScope outer = new PointerScope()) {
                try (PointerScope middle = new PointerScope(IntPointer.class);
                        PointerScope inner = new PointerScope(IntPointer.class)) {
                    bytes = Rust.fresh(16);
                }
                assertEquals(1, bytes.referenceCount());
                Rust.fresh(16);
            }
            assertTrue(bytes.isNull());
            assertEquals(0, Budget.totalBytes());
        }
    }
}
