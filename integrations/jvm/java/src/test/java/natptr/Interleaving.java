package natptr;

import static org.junit.jupiter.api.Assertions.*;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.PointerScope;

/** Both sides' operations in a seeded random order, checked against a model after each one. */
final class Interleaving {
    /** One allocation. Its first byte is the one that is read and written. */
    private static final class Memory {
        long address;
        long size;
        boolean isRusts;
        boolean countsFrees;
        byte value;
        final List<BytePointer> owners = new ArrayList<>();
        /** Whether an owner was left to the collector, which may not have run yet. */
        boolean hasGarbage;
        /** Rust's handles to its present control block, and those that a release made null. */
        final List<Long> handles = new ArrayList<>();
        final List<Long> released = new ArrayList<>();
        /** A write guard or 0, and whether its block was released under it. */
        long guard;
        boolean isGuardReleased;

        boolean inRust() {
            return !handles.isEmpty() || guard != 0;
        }
    }

    private final Random random;
    private final boolean hasCollector;
    private final List<Memory> memories = new ArrayList<>();
    /** What only the collector can still free. */
    private final List<Memory> garbage = new ArrayList<>();
    private final Deque<PointerScope> scopes = new ArrayDeque<>();

    private Interleaving(long seed, boolean hasCollector) {
        random = new Random(seed);
        this.hasCollector = hasCollector;
    }

    static void run(long seed, int steps, boolean hasCollector) {
        Interleaving run = new Interleaving(seed, hasCollector);
        for (int step = 0; step < steps; step++) {
            try {
                run.step();
                run.check();
            } catch (AssertionError | RuntimeException e) {
                throw new AssertionError("seed " + seed + ", step " + step, e);
            }
        }
        run.finish();
    }

    private void step() {
        int choice = random.nextInt(400);
        if (memories.isEmpty() || (choice < 40 && memories.size() < 6)) {
            allocate();
        } else if (choice >= 40 && choice < 42 && hasCollector && scopes.isEmpty()) {
            collect();
        } else if (choice >= 42 && choice < 50 && scopes.size() < 3) {
            scopes.push(new PointerScope());
        } else if (choice >= 50 && choice < 66 && !scopes.isEmpty()) {
            scopes.pop().close();
        } else {
            Memory memory = memories.get(random.nextInt(memories.size()));
            if (random.nextBoolean()) {
                withAny(memory.owners, owner -> inJava(memory, owner));
            } else {
                inRust(memory);
            }
        }
    }

    /** Real allocators reuse addresses, and the tracked ones count frees. */
    private void allocate() {
        Memory memory = new Memory();
        memory.size = 8 + random.nextInt(600);
        int kind = random.nextInt(6);
        memory.isRusts = kind >= 4;
        memory.countsFrees = kind != 3 && kind != 5;
        if (memory.isRusts) {
            long handle = memory.countsFrees ? Rust.allocateTracked(memory.size) : Rust.allocate(memory.size);
            memory.handles.add(handle);
            memory.address = Rust.window(handle)[0];
        } else {
            BytePointer owner = kind == 3 ? new BytePointer(memory.size) : Kind.values()[kind].allocate(memory.size);
            memory.owners.add(owner.put((byte) 0));
            memory.address = owner.address();
        }
        memories.add(memory);
    }

    private void inJava(Memory memory, BytePointer owner) {
        BytePointer view = owner;
        for (int depth = random.nextInt(3); depth > 0; depth--) {
            view = new BytePointer(view);
        }
        int choice = random.nextInt(12);
        if (choice < 6) {
            take(memory, view);
        } else if (choice == 6) {
            view.close();
        } else if (choice == 7) {
            view.deallocate();
        } else if (choice == 8) {
            view.retainReference();
        } else if (choice == 9 && memory.guard == 0) {
            view.put(++memory.value);
        } else if (choice == 10 && !scopes.isEmpty()) {
            scopes.peek().attach(view);
        } else if (choice == 11 && hasCollector) {
            memory.owners.removeIf(other -> other == owner);
            memory.hasGarbage = true;
        }
    }

    private void take(Memory memory, BytePointer pointer) {
        if (memory.isGuardReleased) {
            assertThrows(IllegalStateException.class, () -> Rust.take(pointer));
        } else {
            memory.handles.add(random.nextBoolean() ? Rust.take(pointer) : Rust.takeInScope(pointer));
        }
    }

    private void inRust(Memory memory) {
        int choice = random.nextInt(14);
        if (choice == 0 && memory.guard != 0) {
            Rust.forget(memory.guard);
            memory.guard = 0;
            memory.isGuardReleased = false;
        } else if (choice == 1) {
            withAny(memory.released, handle -> forget(memory.released, handle));
        } else {
            withAny(memory.handles, handle -> withHandle(memory, handle, choice));
        }
    }

    private void withHandle(Memory memory, long handle, int choice) {
        if (choice < 4) {
            memory.owners.add(Rust.give(handle));
        } else if (choice == 4) {
            memory.handles.add(Rust.view(handle, 0));
        } else if (choice == 5 && memory.guard == 0) {
            Rust.put(handle, 0, ++memory.value);
        } else if (choice == 6 && memory.guard == 0) {
            memory.guard = Rust.openGuard(handle);
        } else if (choice == 7) {
            Rust.deallocate(handle);
            noteRelease(memory);
        } else if (choice == 8 && Rust.retainAndRelease(handle)) {
            assertTrue(memory.isRusts, "only Rust's own allocation starts without a reference");
            noteRelease(memory);
        } else if (choice > 8) {
            forget(memory.handles, handle);
        }
    }

    private static void noteRelease(Memory memory) {
        memory.released.addAll(memory.handles);
        memory.handles.clear();
        memory.isGuardReleased = memory.guard != 0;
    }

    private void forget(List<Long> handles, Long handle) {
        handles.remove(handle);
        if (random.nextInt(8) == 0) {
            Rust.forgetOnRustThread(handle);
        } else {
            Rust.forget(handle);
        }
    }

    /** No scope is open, so nothing keeps what the model has let go of. */
    private void collect() {
        Balanced.collectAll();
        memories.forEach(memory -> memory.hasGarbage = false);
        checkGarbageIsFreed();
    }

    private void checkGarbageIsFreed() {
        for (Memory memory : garbage) {
            memory.hasGarbage = false;
            checkFrees(memory, false);
        }
        garbage.clear();
    }

    private void check() {
        long least = 0, most = 0;
        for (Memory memory : memories) {
            memory.owners.removeIf(owner -> owner.isNull());
            boolean isHeld = memory.inRust() || !memory.owners.isEmpty();
            checkFrees(memory, isHeld);
            checkValue(memory);
            least += (memory.isRusts ? isHeld : memory.inRust()) ? memory.size : 0;
            most += (memory.isRusts ? isHeld || memory.hasGarbage : memory.inRust()) ? memory.size : 0;
        }
        long charged = Budget.totalBytes();
        assertTrue(least <= charged && charged <= most + garbageBytes(), least + " <= " + charged + " <= " + most);
        memories.removeIf(this::retire);
    }

    private long garbageBytes() {
        return garbage.stream().filter(memory -> memory.isRusts).mapToLong(memory -> memory.size).sum();
    }

    private boolean retire(Memory memory) {
        if (memory.inRust() || !memory.owners.isEmpty()) {
            return false;
        }
        memory.released.forEach(Rust::forget);
        if (memory.hasGarbage) {
            garbage.add(memory);
        }
        return true;
    }

    private static void checkFrees(Memory memory, boolean isHeld) {
        if (memory.countsFrees && (isHeld || !memory.hasGarbage)) {
            assertEquals(isHeld ? 0 : 1, Rust.frees(memory.address), "frees");
        }
    }

    private static void checkValue(Memory memory) {
        memory.released.forEach(handle -> assertEquals(0, Rust.window(handle)[0]));
        if (memory.guard != 0) {
            assertEquals(memory.value, Rust.firstOfGuard(memory.guard));
            memory.handles.forEach(handle -> assertThrows(IllegalStateException.class, () -> Rust.openGuard(handle)));
        } else {
            memory.handles.forEach(handle -> assertEquals(memory.value, Rust.get(handle, 0)));
            memory.owners.forEach(owner -> assertEquals(memory.value, owner.get()));
        }
    }

    private void finish() {
        while (!scopes.isEmpty()) {
            scopes.pop().close();
        }
        for (Memory memory : memories) {
            memory.owners.forEach(BytePointer::deallocate);
            memory.handles.forEach(Rust::forget);
            memory.released.forEach(Rust::forget);
            if (memory.guard != 0) {
                Rust.forget(memory.guard);
            }
        }
        Balanced.assertNothingIsLeft();
        garbage.addAll(memories);
        checkGarbageIsFreed();
    }

    private <T> void withAny(List<T> items, Consumer<T> action) {
        if (!items.isEmpty()) {
            action.accept(items.get(random.nextInt(items.size())));
        }
    }
}
