package natptr;

import java.io.PrintWriter;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.indexer.FloatIndexer;
import org.openjdk.jmh.annotations.*;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.options.OptionsBuilder;

/** JavaCPP's side of the host rows. It writes `case,nanoseconds` lines to the file that it is given. */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Warmup(iterations = 4, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 9, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@Fork(1)
@State(Scope.Thread)
public class Peers {
    static final Map<String, String> CASES = Map.of(
        "small", "64/JavaCPP", "smallUnaccounted", "64/JavaCPP, accounting off", "page", "4096/JavaCPP",
        "scope", "scope/JavaCPP", "get", "get/JavaCPP", "put", "put/JavaCPP", "getField", "get field/JavaCPP",
        "setField", "set field/JavaCPP", "view", "view/JavaCPP", "grid", "grid/JavaCPP");

    int index = 7, side = 64;
    FloatPointer floats = new FloatPointer(4096).zero();
    FloatIndexer cells = FloatIndexer.create(floats, new long[] {64, 64});
    Time time = new Time();

    @Benchmark public void small() { new BytePointer(64).close(); }

    @Fork(value = 1, jvmArgsAppend = "-Dorg.bytedeco.javacpp.noPointerGC=true")
    @Benchmark public void smallUnaccounted() { new BytePointer(64).close(); }

    @Benchmark public void page() { new BytePointer(4096).close(); }

    @Benchmark public void scope() {
        try (PointerScope scope = new PointerScope()) {
            for (int i = 0; i < 100; i++) new BytePointer(64);
        }
    }

    @Benchmark public float get() { return floats.get(index); }

    @Benchmark public void put() { floats.put(index, 1.5f); }

    @Benchmark public long getField() { return time.tv_nsec(); }

    @Benchmark public void setField() { time.tv_nsec(index); }

    @Benchmark public Pointer view() { return floats.getPointer(index); }

    @OperationsPerInvocation(4096)
    @Benchmark public void grid() {
        for (int i = 0; i < side; i++)
            for (int j = 0; j < side; j++) cells.put(i, j, cells.get(i, j) * 0.5f + 1f);
    }

    public static void main(String[] arguments) throws Exception {
        var options = new OptionsBuilder().shouldFailOnError(true).output(arguments[0] + ".log").build();
        try (PrintWriter out = new PrintWriter(arguments[0])) {
            for (RunResult run : new Runner(options).run()) {
                double median = run.getPrimaryResult().getStatistics().getPercentile(50);
                out.println(CASES.get(run.getPrimaryResult().getLabel()) + "," + median);
            }
        }
    }
}
