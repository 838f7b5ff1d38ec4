package natptr;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Supplier;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;

/** Prints what a crossing costs, and what a million leave behind. The script `bench` runs it. */
final class Benchmark {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final long[] SIZES = {64, 1 << 20, 1 << 30};
    private static final int ROUNDS = 30;
    private static final int CALLS = 10_000;

    private Benchmark() {}

    public static void main(String[] arguments) {
        Rust.init();
        Map<String, String> rows = new LinkedHashMap<>();
        for (long size : SIZES) {
            times(size).forEach((row, nanos) -> rows.merge(row, String.format(" %,.0f |", nanos), String::concat));
        }
        System.out.println("| CPU ns for each call | 64 B | 1 MiB | 1 GiB |\n|---|--:|--:|--:|");
        rows.forEach((row, cells) -> System.out.println("| " + row + " |" + cells));

        System.out.println();
        printFirst("A first crossing from `new BytePointer`", () -> new BytePointer(64));
        long scratch = Rust.trackedBytes(64);
        printFirst("The same with a deallocator in Java", () -> new Kind.Owned(scratch, 64).freedBy(() -> {}));
        double own = best(() -> new BytePointer(64).close());
        System.out.printf("JavaCPP's own `new BytePointer(64)` and `close`: %,.0f ns%n%n", own);
        printMemory();
    }

    private static Map<String, Double> times(long size) {
        Map<String, Double> times = new LinkedHashMap<>();
        long rust = Rust.allocate(size);
        try (FloatPointer java = new FloatPointer(size / 4); BytePointer header = new BytePointer(8)) {
            FloatPointer view = java.getPointer(1);
            BytePointer data = new Kind.Owned(java.address(), size);
            ByteBuffer buffer = java.asByteBuffer();
            times.put("`from_java`, read, drop: a pointer", best(() -> Rust.touch(java)));
            times.put("The same: a view from `getPointer`", best(() -> Rust.touch(view)));
            times.put("The same: a direct buffer", best(() -> Rust.touch(buffer)));
            times.put("The same: a view and its owner", best(() -> Rust.touchView(data, header)));
            times.put("`to_java`, and Java's `close`", best(() -> Rust.give(rust).close()));
            times.put("The same in a `PointerScope`", best(() -> giveInScope(rust)));
            times.put("`to_java_buffer`", best(() -> Rust.giveBuffer(rust)));
        }
        Rust.forget(rust);
        Balanced.assertNothingIsLeft();
        return times;
    }

    private static void giveInScope(long rust) {
        PointerScope scope = new PointerScope();
        Rust.give(rust);
        scope.close();
    }

    /** A first crossing also takes over the deallocator. */
    private static void printFirst(String label, Supplier<BytePointer> allocate) {
        BytePointer[] pointers = new BytePointer[CALLS];
        long best = Long.MAX_VALUE;
        for (int round = 0; round < ROUNDS; round++) {
            for (int call = 0; call < CALLS; call++) {
                pointers[call] = allocate.get();
            }
            long start = THREADS.getCurrentThreadCpuTime();
            for (BytePointer pointer : pointers) {
                Rust.touch(pointer);
            }
            best = Math.min(best, THREADS.getCurrentThreadCpuTime() - start);
            for (BytePointer pointer : pointers) {
                pointer.close();
            }
        }
        System.out.printf("%s: %,d ns%n", label, best / CALLS);
    }

    /** The mean of the fastest round, in this thread's CPU time. */
    private static double best(Runnable call) {
        long best = Long.MAX_VALUE;
        for (int round = 0; round < ROUNDS; round++) {
            long start = THREADS.getCurrentThreadCpuTime();
            for (int index = 0; index < CALLS; index++) {
                call.run();
            }
            best = Math.min(best, THREADS.getCurrentThreadCpuTime() - start);
        }
        return (double) best / CALLS;
    }

    /** Each turn is four crossings, of memory that is new on both sides. */
    private static void printMemory() {
        ByteBuffer buffer = ByteBuffer.allocateDirect(1024);
        System.out.println("| Crossings | Resident KiB | JavaCPP's bytes | natptr's bytes |\n|--:|--:|--:|--:|");
        for (int million = 1; million <= 5; million++) {
            for (int turn = 0; turn < 250_000; turn++) {
                try (BytePointer java = new BytePointer(1024); BytePointer given = Rust.fresh(1024)) {
                    Rust.touch(java);
                    Rust.touch(given);
                    Rust.touch(buffer);
                }
            }
            System.out.printf("| %,d | %,d | %d | %d |%n", million * 1_000_000, Pointer.physicalBytes() >> 10,
                    Pointer.totalBytes(), Budget.totalBytes());
        }
    }
}
