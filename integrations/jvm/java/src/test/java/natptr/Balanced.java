package natptr;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.bytedeco.javacpp.Pointer;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.function.Executable;

/** Every test that extends this ends with both sides' totals at 0, and with no fault. */
abstract class Balanced {
    @BeforeAll
    static void load() {
        Rust.init();
    }

    @AfterEach
    void nothingIsLeft() {
        assertNothingIsLeft();
    }

    static void assertNothingIsLeft() {
        List<Long> zeros = List.of(0L, 0L, 0L, 0L);
        collect(() -> totals().equals(zeros));
        assertEquals(zeros, totals(), "JavaCPP's bytes and count, then natptr's");
        assertEquals("", Rust.takeFaults());
    }

    private static List<Long> totals() {
        return List.of(Pointer.totalBytes(), Pointer.totalCount(), Budget.totalBytes(), Budget.totalCount());
    }

    static void collectUntil(BooleanSupplier done) {
        assertTrue(collect(done), "the collector did not get there");
    }

    /** Runs the collector until JavaCPP's thread has freed all that is unreachable now. */
    static void collectAll() {
        // The second marker is queued after everything that was collected with the first.
        for (int round = 0; round < 2; round++) {
            long marker = Kind.NATIVE.allocate(1).address();
            collectUntil(() -> Rust.frees(marker) == 1);
        }
    }

    private static boolean collect(BooleanSupplier done) {
        for (int round = 0; round < 1000 && !done.getAsBoolean(); round++) {
            if (round % 50 == 0) {
                System.gc();
            }
            LockSupport.parkNanos(round < 100 ? 500_000 : 10_000_000);
        }
        return done.getAsBoolean();
    }

    static long[] window(Pointer pointer) {
        return new long[] {pointer.address(), pointer.position(), pointer.limit(), pointer.capacity()};
    }

    static void assertFails(Class<? extends Throwable> type, String cause, Executable call) {
        Throwable thrown = assertThrowsExactly(type, call);
        assertTrue(thrown.getMessage().contains(cause), thrown.getMessage());
    }
}
