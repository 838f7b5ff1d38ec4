package natptr;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.bytedeco.javacpp.BytePointer;
import org.junit.jupiter.api.Test;

class InterleavingTest extends Balanced {
    private static final int THREADS = 4;
    private static final byte MARK = 42;

    /** {@code mvn test -Dseeds=1000} runs more. */
    @Test
    void anyOrderFreesEverythingOnce() {
        for (long seed = 0; seed < Long.getLong("seeds", 30); seed++) {
            Interleaving.run(seed, 1500, true);
        }
    }

    /** The first crossing and the last release of each allocation are both contested. */
    @Test
    void threadsThatRaceFreeEverythingOnce() throws Exception {
        Random random = new Random(1);
        List<BytePointer> pointers = new ArrayList<>();
        for (int index = 0; index < 1000; index++) {
            Kind kind = Kind.values()[random.nextInt(Kind.values().length)];
            BytePointer pointer = kind.allocate(16).put(MARK);
            if (kind == Kind.FROM_RUST && random.nextBoolean()) {
                long rust = Rust.take(pointer);
                Rust.deallocate(rust);
                Rust.forget(rust);
            }
            pointers.add(pointer);
        }
        long[] addresses = pointers.stream().mapToLong(BytePointer::address).toArray();

        CyclicBarrier barrier = new CyclicBarrier(THREADS);
        List<Callable<Void>> racers = new ArrayList<>();
        for (int thread = 0; thread < THREADS; thread++) {
            int number = thread;
            racers.add(() -> race(number, pointers, barrier));
        }
        ExecutorService pool = Executors.newFixedThreadPool(THREADS);
        for (Future<Void> racer : pool.invokeAll(racers)) {
            racer.get();
        }
        pool.shutdown();
        pointers.clear();
        assertNothingIsLeft();
        for (long address : addresses) {
            assertEquals(1, Rust.frees(address));
        }
    }

    private static Void race(int number, List<BytePointer> pointers, CyclicBarrier barrier) throws Exception {
        Random random = new Random(number);
        for (BytePointer pointer : pointers) {
            long address = pointer.address();
            barrier.await(1, TimeUnit.MINUTES);
            Rust.touchOften(pointer, 20);
            long rust = Rust.take(pointer);
            barrier.await(1, TimeUnit.MINUTES);
            if (number == 0 && random.nextBoolean()) {
                pointer.close();
            } else if (number == 1 && random.nextInt(100) == 0) {
                System.gc();
            }
            BytePointer given = Rust.give(rust);
            Rust.forgetLater(rust, 0);
            assertEquals(MARK, Rust.touch(given));
            assertEquals(0, Rust.frees(address));
            if (random.nextInt(4) != 0) {
                given.close();
            }
            Reference.reachabilityFence(given);
        }
        return null;
    }
}
