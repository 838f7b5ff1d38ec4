package natptr;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.function.LongConsumer;
import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.indexer.FloatIndexer;

/** JavaCPP's side of the porter's rows. It answers each line `WORK COUNT` with nanoseconds. */
public class Porter {
    static final int SIDE = 1024;
    static final String TEXT = "models/resnet-50/layer4.2.conv3.weight, float32, [2048, 512, 1, 1]";

    static final FloatIndexer IMAGE = FloatIndexer.create(new FloatPointer(SIDE * SIDE).zero(), new long[] {SIDE, SIDE});
    static final FloatPointer A = new FloatPointer(4096 + 16).zero(), B = new FloatPointer(4096).zero(), C = new FloatPointer(1);
    static final BytePointer STRING = new BytePointer(TEXT);
    static final PointerPointer<FloatPointer> TABLE = new PointerPointer<>(A, B, C);
    static final Peer.Link LAST = new Peer.Link(), MIDDLE = new Peer.Link().next(LAST), FIRST = new Peer.Link().next(MIDDLE);
    static final Peer.Step STEP = new Peer.Step() {
        @Override public int call(int value) { return value + 1; }
    };
    static final float[] FEW = new float[16], MANY = new float[4096];

    /** Results go here, so that the compiler cannot drop the work. */
    static long sink;

    // Each work has its own loop, so that the compiler inlines into it.
    static final Map<String, LongConsumer> WORKS = Map.ofEntries(
        Map.entry("put 16", count -> { for (long n = 0; n < count; n++) A.put(FEW); }),
        Map.entry("get 16", count -> { for (long n = 0; n < count; n++) A.get(FEW); }),
        Map.entry("put 4096", count -> { for (long n = 0; n < count; n++) A.position(n & 15).put(MANY); }),
        Map.entry("get 4096", count -> { for (long n = 0; n < count; n++) A.position(n & 15).get(MANY); }),
        Map.entry("copy 4096", count -> { for (long n = 0; n < count; n++) A.position(n & 15).put(B); }),
        Map.entry("put string", count -> { for (long n = 0; n < count; n++) STRING.putString(TEXT); }),
        Map.entry("get string", count -> { for (long n = 0; n < count; n++) sink += STRING.getString().length(); }),
        Map.entry("chain", count -> { for (long n = 0; n < count; n++) sink += FIRST.next().next().value(); }),
        Map.entry("table get", count -> { for (long n = 0; n < count; n++) sink += TABLE.get(1).address(); }),
        Map.entry("table put", count -> { for (long n = 0; n < count; n++) TABLE.put(1, (n & 1) == 0 ? B : C); }),
        Map.entry("call", count -> { for (long n = 0; n < count; n++) sink += Peer.peer_nothing(); }),
        Map.entry("call with pointers", count -> { for (long n = 0; n < count; n++) Peer.peer_add(A, B, C); }),
        Map.entry("callback", count -> sink += Peer.peer_repeat(STEP, (int) count)),
        Map.entry("loop on 1", count -> onThreads(1, count)),
        Map.entry("loop on 2", count -> onThreads(2, count)),
        Map.entry("loop on 8", count -> onThreads(8, count)));

    static void brighten(FloatIndexer image, int firstRow, int endRow) {
        for (int y = firstRow; y < endRow; y++)
            for (int x = 0; x < SIDE; x++) image.put(y, x, image.get(y, x) * 0.5f + 1f);
    }

    static void onThreads(int count, long passes) {
        Thread[] threads = new Thread[count];
        for (int at = 0; at < count; at++) {
            int firstRow = SIDE * at / count, endRow = SIDE * (at + 1) / count;
            threads[at] = new Thread(() -> { for (long n = 0; n < passes; n++) brighten(IMAGE, firstRow, endRow); });
            threads[at].start();
        }
        try {
            for (Thread thread : threads) thread.join();
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
    }

    public static void main(String[] arguments) throws Exception {
        var lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            int blank = line.lastIndexOf(' ');
            LongConsumer work = WORKS.get(line.substring(0, blank));
            long count = Long.parseLong(line.substring(blank + 1)), start = System.nanoTime();
            work.accept(count);
            System.out.println(System.nanoTime() - start);
        }
    }
}
