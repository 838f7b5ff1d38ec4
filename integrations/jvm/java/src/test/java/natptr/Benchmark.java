package natptr;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntConsumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.FloatPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;

/** Prints what a crossing costs, and what a million leave behind. The script `bench` runs it. */
final class Benchmark {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final long[] SIZES = {64, 1 << 20, 1 << 30};
    private static final int ROUNDS = 400;
    private static final int CALLS = 1000;

    /** One figure: the mean of the fastest round, in this thread's CPU time. */
    private static final class Cell {
        private final Runnable prepare;
        private final IntConsumer call;
        private long best = Long.MAX_VALUE;

        Cell(Runnable prepare, IntConsumer call) {
            this.prepare = prepare;
            this.call = call;
        }

        void measure() {
            prepare.run();
            long start = THREADS.getCurrentThreadCpuTime();
            for (int index = 0; index < CALLS; index++) {
                call.accept(index);
            }
            best = Math.min(best, (THREADS.getCurrentThreadCpuTime() - start) / CALLS);
        }
    }

    private final Map<String, List<Cell>> rows = new LinkedHashMap<>();

    private Benchmark() {}

    public static void main(String[] arguments) {
        Rust.init();
        printMemory();
        System.out.println();
        new Benchmark().printTimes();
    }

    private void printTimes() {
        for (long size : SIZES) {
            addRows(size);
        }
        long scratch = Rust.trackedBytes(64);
        addFirst("The first `from_java` of an allocation", () -> new BytePointer(64));
        addFirst("The same, if its deallocator is Java code", () -> new Kind.Owned(scratch, 64).freedBy(() -> {}));
        add("JavaCPP's own `new BytePointer` and `close`", () -> new BytePointer(64).close());

        // The cells take turns, so that a busy moment of the machine spoils none of them.
        for (int round = 0; round < ROUNDS; round++) {
            rows.values().forEach(cells -> cells.forEach(Cell::measure));
        }
        System.out.println("| Nanoseconds for each call | 64 B | 1 MiB | 1 GiB |\n|---|--:|--:|--:|");
        rows.forEach((row, cells) -> {
            System.out.print("| " + row + " |");
            cells.forEach(cell -> System.out.printf(" %,d |", cell.best));
            System.out.println(" |".repeat(SIZES.length - cells.size()));
        });
    }

    private void addRows(long size) {
        long rust = Rust.allocate(size);
        FloatPointer java = new FloatPointer(size / 4), view = java.getPointer(1);
        BytePointer header = new BytePointer(8), data = new Kind.Owned(java.address(), size);
        ByteBuffer buffer = java.asByteBuffer();
        add("`from_java`, one `get` and the drop", () -> Rust.touch(java));
        add("The same for a view from `getPointer`", () -> Rust.touch(view));
        add("The same for a direct buffer", () -> Rust.touch(buffer));
        add("The same with `from_java_view`", () -> Rust.touchView(data, header));
        add("`to_java` and Java's `close`", () -> Rust.give(rust).close());
        add("The same with a `PointerScope` opened and closed", () -> {
            PointerScope scope = new PointerScope();
            Rust.give(rust);
            scope.close();
        });
        add("`to_java_as` and Java's `close`", () -> Rust.giveAs(rust, WindowTest.Triple.class).close());
        // Buffers wait for the collector, so they get an allocation that the rows above do not share.
        long forBuffers = Rust.allocate(size);
        add("`to_java_buffer`", () -> Rust.giveBuffer(forBuffers));
    }

    private void add(String row, Runnable call) {
        rows.computeIfAbsent(row, key -> new ArrayList<>()).add(new Cell(() -> {}, index -> call.run()));
    }

    /** A first crossing also takes over the deallocator. */
    private void addFirst(String row, Supplier<BytePointer> allocate) {
        List<BytePointer> pointers = new ArrayList<>();
        Runnable renew = () -> {
            pointers.forEach(Pointer::close);
            pointers.clear();
            Stream.generate(allocate).limit(CALLS).forEach(pointers::add);
        };
        rows.put(row, List.of(new Cell(renew, index -> Rust.touch(pointers.get(index)))));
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
