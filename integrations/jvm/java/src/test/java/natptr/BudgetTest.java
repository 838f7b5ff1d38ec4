package natptr;

import static org.junit.jupiter.api.Assertions.*;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledForJreRange;
import org.junit.jupiter.api.condition.JRE;

class BudgetTest extends Balanced {
    @Test
    void aBudgetPaysForWhatRustAllocatesAndTakes() {
        try (BytePointer java = new BytePointer(300); Budget request = Budget.open("request", 1000)) {
            long taken = Rust.take(java);
            try (BytePointer given = Rust.fresh(700)) {
                assertEquals(300 + given.capacity(), request.usedBytes());
                assertEquals(300, Pointer.totalBytes());
                assertFails(OutOfMemoryError.class, "\"process/request\" uses 1000", () -> Rust.allocate(1));
            }
            Rust.forget(taken);
            assertEquals(0, request.usedBytes());
            assertEquals(1000, request.peakBytes());
        }
        Rust.fresh(2000).close();
    }

    @Test
    void aRefusedPointerStaysJavas() {
        BytePointer java = Kind.NATIVE.allocate(300);
        long address = java.address();
        try (Budget small = Budget.open("small", 299)) {
            assertFails(OutOfMemoryError.class, "refused 300 bytes", () -> Rust.take(java));
            assertEquals(0, small.usedBytes());
        }
        assertEquals(0, Rust.frees(address));
        java.close();
        assertEquals(1, Rust.frees(address));
    }

    @Test
    void garbageIsCollectedBeforeARefusal() {
        try (Budget budget = Budget.open("careless", 4 << 20)) {
            for (int round = 0; round < 20; round++) {
                Rust.fresh(1 << 20);
            }
            assertEquals(4 << 20, budget.peakBytes());
        }
    }

    @Test
    void threadsShareATenantAndBudgetsNest() {
        try (Budget tenant = Budget.openShared("acme", 100);
                Budget request = Budget.open("request", Budget.UNLIMITED);
                BytePointer held = Rust.fresh(60)) {
            assertEquals(held.capacity(), request.usedBytes());
            CompletableFuture.runAsync(() -> {
                try (Budget same = Budget.openShared("acme", 100)) {
                    assertEquals(60, same.usedBytes());
                    assertFails(OutOfMemoryError.class, "process/acme", () -> Rust.allocate(41));
                }
                assertFails(IllegalStateException.class, "another thread", tenant::close);
            }).join();
            assertTrue(Budget.report().contains("request"), Budget.report());
            assertTrue(Budget.reportJson().contains("\"process/acme/request\""), Budget.reportJson());
        }
    }

    @Test
    @EnabledForJreRange(min = JRE.JAVA_21)
    void aVirtualThreadIsRefused() throws Exception {
        FutureTask<Budget> opening = new FutureTask<>(() -> Budget.open("virtual", 1));
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, opening);
        Throwable refusal = assertThrows(ExecutionException.class, opening::get).getCause();
        assertInstanceOf(UnsupportedOperationException.class, refusal);
    }

    @Test
    void misuseIsRefused() {
        assertFails(IllegalArgumentException.class, "-1 bytes", () -> Budget.open("negative", -1));
        assertFails(NullPointerException.class, "name", () -> Budget.open(null, 1));
        Budget closed = Budget.open("closed", 1);
        closed.close();
        closed.close();
        assertFails(IllegalStateException.class, "is closed", closed::usedBytes);
    }
}
