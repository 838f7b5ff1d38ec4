package natptr;

import static java.util.stream.Collectors.toList;
import static org.junit.jupiter.api.Assertions.*;

import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.bytedeco.javacpp.*;
import org.junit.jupiter.api.Test;

/** Types, windows and bounds survive a crossing. */
class WindowTest extends Balanced {
    /** A struct as a preset declares it. */
    public static final class Triple extends Pointer {
        public Triple(Pointer other) {
            super(other);
        }

        @Override
        public int sizeof() {
            return 12;
        }
    }

    @Test
    void everyTypeComesBackAsItWent() {
        Map<String, Pointer> types = Map.ofEntries(
                Map.entry("void", new Pointer(new BytePointer(9))),
                Map.entry("u8", new BytePointer(9)),
                Map.entry("i16", new ShortPointer(9L)),
                Map.entry("u16", new CharPointer(9L)),
                Map.entry("i32", new IntPointer(9L)),
                Map.entry("i64", new LongPointer(9L)),
                Map.entry("f32", new FloatPointer(9L)),
                Map.entry("f64", new DoublePointer(9L)),
                Map.entry("bool", new BoolPointer(9L)),
                Map.entry("boolean", new BooleanPointer(9L)),
                Map.entry("size_t", new SizeTPointer(9L)),
                Map.entry("long", new CLongPointer(9L)),
                Map.entry("void*", new PointerPointer<>(9L)));
        types.forEach((element, pointer) -> {
            pointer.position(2).limit(7);
            try (pointer; Pointer back = Rust.echoAs(pointer, element)) {
                assertEquals(pointer.getClass(), back.getClass());
                assertArrayEquals(window(pointer), window(back), element);
            }
        });
    }

    @Test
    void anotherElementTypeCoversTheSameBytes() {
        try (IntPointer ints = new IntPointer(9L).position(3).limit(7)) {
            long address = ints.address();
            assertArrayEquals(new long[] {address, 12, 28, 36}, window(Rust.echoAs(ints, "u8")));
            assertArrayEquals(new long[] {address, 12, 24, 36}, window(Rust.echoAs(ints, "[i32; 3]")));
            assertFails(IllegalArgumentException.class, "inside an element", () -> Rust.echoAs(ints, "f64"));
        }
    }

    @Test
    void aStructClassGoesBothWays() {
        long bytes = Rust.allocate(36), rust = Rust.withWindow(bytes, 12, 24, 36);
        try (Pointer triple = Rust.giveAs(rust, Triple.class)) {
            assertInstanceOf(Triple.class, triple);
            assertArrayEquals(new long[] {Rust.window(rust)[0], 1, 2, 3}, window(triple));
            assertArrayEquals(Rust.window(rust), window(Rust.echoAs(triple, "u8")));
        }
        assertFails(IllegalArgumentException.class, "no JavaCPP Pointer", () -> Rust.giveAs(rust, String.class));
        assertFails(IllegalArgumentException.class, "no JavaCPP Pointer", () -> Rust.giveAs(rust, null));
        Rust.forget(rust);
        Rust.forget(bytes);
    }

    @Test
    void boundsComeFromTheAllocation() {
        try (BytePointer bytes = new BytePointer(16)) {
            long rust = Rust.take(new IntPointer(bytes.capacity(1000)));
            assertEquals(16, Budget.totalBytes());
            Rust.put(rust, 15, (byte) 3);
            assertEquals(3, bytes.get(15));
            assertFails(IndexOutOfBoundsException.class, "of 16 bytes", () -> Rust.get(rust, 16));
            assertFails(IndexOutOfBoundsException.class, "has 16 bytes", () -> Rust.give(rust));
            Rust.forget(rust);
        }
    }

    @Test
    void aLongChainOfViewsLeadsToItsOwner() {
        try (BytePointer bytes = new BytePointer(1000).put(500, (byte) 7)) {
            BytePointer view = bytes;
            for (int step = 0; step < 500; step++) {
                view = view.getPointer(1);
            }
            assertEquals(7, Rust.touch(view));
            // -Xcheck:jni warns if one native call piles up local references.
            Rust.touchOften(view, 100);
        }
    }

    @Test
    void nullStaysNull() {
        BytePointer closed = new BytePointer(8);
        closed.close();
        for (Pointer nothing : new Pointer[] {null, new Pointer(), new IntPointer(), closed}) {
            assertNull(Rust.echoAs(nothing, "u8"));
            assertFails(NullPointerException.class, "is null", () -> Rust.touch(nothing));
        }
    }

    @Test
    void emptyMemoryCrosses() {
        try (BytePointer own = new BytePointer(0); BytePointer given = Rust.fresh(0)) {
            for (BytePointer empty : new BytePointer[] {own, given}) {
                assertArrayEquals(window(empty), window(Rust.echoAs(empty, "u8")));
                assertFails(IndexOutOfBoundsException.class, "of 0 bytes", () -> Rust.touch(empty));
            }
        }
        assertFails(IndexOutOfBoundsException.class, "of 0 bytes", () -> Rust.touch(ByteBuffer.allocateDirect(0)));
    }

    @Test
    void anOpaqueHandleIsKeptAndNotRead() {
        long address = Rust.trackedBytes(8);
        Pointer handle = new Kind.Owned(address, 0).freedBy(() -> Rust.free(address));
        long first = Rust.take(handle), second = Rust.take(handle);
        assertEquals(1, Budget.totalCount());
        List<BytePointer> given = Stream.generate(() -> Rust.give(first)).limit(5000).collect(toList());
        Rust.deallocate(first);
        assertEquals(0, Rust.window(second)[0]);
        long rust = Rust.take(handle);
        List.of(first, second, Rust.take(given.get(0))).forEach(Rust::forget);
        given.forEach(Pointer::close);
        handle.close();
        assertEquals(0, Rust.frees(address));
        assertFails(IndexOutOfBoundsException.class, "of 0 bytes", () -> Rust.get(rust, 0));
        Rust.forget(rust);
        assertEquals(1, Rust.frees(address));
    }

    @Test
    void aBareAddressStaysBare() {
        long rust = Rust.bare(0x1000);
        BytePointer given = Rust.give(rust);
        assertEquals(0x1000, given.address());
        assertEquals(-1, given.referenceCount());
        assertFails(IllegalStateException.class, "are unknown", () -> Rust.touch(given));
        Rust.forget(rust);
    }

    @Test
    void nonsenseIsRefused() {
        assertFails(IllegalArgumentException.class, "neither", () -> Rust.take("text"));
        try (LongPointer longs = new LongPointer(4L)) {
            assertFails(IllegalArgumentException.class, "negative", () -> Rust.take(longs.position(-1)));
            longs.position(0).capacity(1L << 62);
            assertFails(IllegalArgumentException.class, "overflow", () -> Rust.take(longs));
        }
        Pointer huge = new Kind.Owned(-16, 1000);
        assertFails(IllegalArgumentException.class, "overflow", () -> Rust.take(huge));
    }
}
