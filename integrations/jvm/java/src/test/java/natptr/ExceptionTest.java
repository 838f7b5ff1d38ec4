package natptr;

import static org.junit.jupiter.api.Assertions.*;

import org.bytedeco.javacpp.BytePointer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ExceptionTest extends Balanced {
    @ParameterizedTest
    @CsvSource({
        "NullPointer Released, java.lang.NullPointerException",
        "OutOfBounds, java.lang.IndexOutOfBoundsException",
        "InvalidArgument Misaligned, java.lang.IllegalArgumentException",
        "LimitExceeded OutOfMemory TimedOut, java.lang.OutOfMemoryError",
        "Borrowed Closed Inaccessible Leaked, java.lang.IllegalStateException",
        "NumberFormat, java.lang.NumberFormatException",
        "Unsupported, java.lang.UnsupportedOperationException",
        "LibraryNotFound SymbolNotFound, java.lang.UnsatisfiedLinkError",
        "Status, java.lang.RuntimeException"
    })
    void errorsBecomeJavaCppsExceptions(String kinds, Class<? extends Throwable> type) {
        for (String kind : kinds.split(" ")) {
            assertFails(type, "the cause\0 in \uD83E\uDD80", () -> Rust.fail(kind));
        }
    }

    @Test
    void aPanicDoesNotCross() {
        assertFails(RuntimeException.class, "Rust panicked: on purpose", () -> Rust.misbehave(null, "panic", 0));
        assertFails(RuntimeException.class, "Rust panicked", () -> Rust.misbehave(null, "panic twice", 0));
    }

    @ParameterizedTest
    @CsvSource({"panic, 1", "error, 1", "cross, 0", "catch, 0"})
    void aPendingExceptionIsTheOneThrown(String how, int suppressed) {
        Exception pending = new Exception();
        // To catch, `jni` takes a local reference for each frame, and -Xcheck:jni counts them.
        pending.setStackTrace(new StackTraceElement[0]);
        assertSame(pending, assertThrows(Exception.class, () -> Rust.misbehave(pending, how, 0)));
        assertEquals(suppressed, pending.getSuppressed().length);
    }

    @Test
    void aJavaDeallocatorRunsUnderAPendingException() {
        BytePointer java = Kind.CUSTOM.allocate(8);
        long address = java.address(), rust = Rust.take(java);
        java.close();
        Exception pending = new Exception();
        assertSame(pending, assertThrows(Exception.class, () -> Rust.misbehave(pending, "drop", rust)));
        assertEquals(1, Rust.frees(address));
    }

    @Test
    void aDeallocatorsExceptionReachesWhoeverLetsGoLast() {
        Runnable failing = () -> {
            throw new ArithmeticException("cannot free");
        };
        BytePointer javaLast = new Kind.Owned(Rust.trackedBytes(8), 8).freedBy(failing);
        Rust.touch(javaLast);
        assertFails(ArithmeticException.class, "cannot free", javaLast::close);
        javaLast.close();

        BytePointer rustLast = new Kind.Owned(Rust.trackedBytes(8), 8).freedBy(failing);
        long rust = Rust.take(rustLast);
        rustLast.close();
        Rust.forgetOnRustThread(rust);
        assertTrue(Rust.takeFaults().contains("cannot free"));
    }

    @Test
    void anExceptionDuringACrossingComesThrough() {
        BytePointer sizeless = new BytePointer(new BytePointer(8)) {
            private final boolean isConstructed = Boolean.TRUE;

            @Override
            public int sizeof() {
                if (isConstructed) {
                    throw new ArithmeticException("no size");
                }
                return 1;
            }
        };
        assertFails(ArithmeticException.class, "no size", () -> Rust.take(sizeless));
        sizeless.close();
    }
}
