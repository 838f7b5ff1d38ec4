package natptr;

import java.lang.reflect.Method;
import java.util.Objects;

/**
 * A natptr budget that this thread has entered. Until it is closed, it pays for what Rust allocates
 * on this thread, and for Java's memory that Rust takes there.
 *
 * <pre>{@code
 * try (Budget request = Budget.open("request", 64 << 20)) {
 *     Filters.sharpen(pixels); // throws OutOfMemoryError if Rust needs more
 * }
 * }</pre>
 *
 * <p>Budgets nest, and a charge must fit each limit above it. Only the thread that opened a budget
 * may use it. The native methods are in your own Rust library, which must be loaded first.
 */
public final class Budget implements AutoCloseable {
    /** The limit of a budget that only counts. */
    public static final long UNLIMITED = Long.MAX_VALUE;

    /** {@code Thread.isVirtual}, or null on a JVM without it. */
    private static final Method IS_VIRTUAL = findIsVirtual();

    private final long key;
    private boolean closed;

    private Budget(String name, long limit, boolean shared) {
        if (onVirtualThread()) {
            throw new UnsupportedOperationException(
                    "a budget belongs to a platform thread, and a virtual thread moves between them");
        }
        key = enter(Objects.requireNonNull(name, "name"), limit, shared);
    }

    /** Enters a new budget below the current one, with a limit in bytes. */
    public static Budget open(String name, long limit) {
        return new Budget(name, limit, false);
    }

    /**
     * Enters the budget with this name below the current one, and sets its limit. All threads that
     * open it, and Rust's {@code get_or_create}, share it. This is the form for tenants.
     */
    public static Budget openShared(String name, long limit) {
        return new Budget(name, limit, true);
    }

    /** The host bytes that are charged to this budget and those below it. */
    public long usedBytes() {
        return bytes(key, false);
    }

    /** An upper bound on the most that {@link #usedBytes} has been. */
    public long peakBytes() {
        return bytes(key, true);
    }

    /** Leaves the budget. That frees nothing: what is still held stays charged to it. */
    @Override
    public void close() {
        if (!closed) {
            leave(key);
            closed = true;
        }
    }

    /** The host bytes of all natptr's pointers and reservations. */
    public static native long totalBytes();

    /** The number of those. */
    public static native long totalCount();

    /** natptr's report as tables: the process's memory, each budget, and the call sites. */
    public static native String report();

    /** The same report as JSON. */
    public static native String reportJson();

    private static native long enter(String name, long limit, boolean shared);

    private static native void leave(long key);

    private static native long bytes(long key, boolean atPeak);

    private static Method findIsVirtual() {
        try {
            return Thread.class.getMethod("isVirtual");
        } catch (NoSuchMethodException absent) {
            return null;
        }
    }

    private static boolean onVirtualThread() {
        try {
            return IS_VIRTUAL != null && (Boolean) IS_VIRTUAL.invoke(Thread.currentThread());
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }
}
