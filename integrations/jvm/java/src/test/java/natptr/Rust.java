package natptr;

import java.nio.ByteBuffer;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;

/** The tests' native methods, from the crate `fixture`. A handle is a byte pointer that Rust holds. */
final class Rust {
    static {
        System.load(System.getProperty("fixture"));
    }

    private Rust() {}

    // Crossings.
    static native void init();
    static native long take(Object pointerOrBuffer);
    static native long takeView(Object view, Object owner);
    static native long takeInScope(Object pointerOrBuffer);
    static native BytePointer give(long handle);
    static native Pointer giveAs(long handle, Class<?> type);
    static native ByteBuffer giveBuffer(long handle);
    static native BytePointer fresh(long size);
    static native BytePointer freshInScope(long size);
    static native byte touch(Object pointerOrBuffer);
    static native byte touchView(Object view, Object owner);
    static native void touchOften(Object pointerOrBuffer, int times);
    static native Pointer echoAs(Object pointerOrBuffer, String element);

    // Rust's own operations.
    static native long allocate(long size);
    static native long bare(long address);
    static native long view(long handle, long offset);
    static native long withWindow(long handle, long position, long limit, long capacity);
    /** The address, position, limit and capacity. */
    static native long[] window(long handle);
    static native byte get(long handle, long index);
    static native void put(long handle, long index, byte value);
    static native long openGuard(long handle);
    static native byte firstOfGuard(long guard);
    static native boolean retainAndRelease(long handle);
    static native void deallocate(long handle);
    /** Drops a handle or a guard. */
    static native void forget(long handle);
    static native void forgetOnRustThread(long handle);
    static native void forgetLater(long handle, long micros);

    // Memory that counts its frees.
    static native long trackedBytes(long size);
    static native long allocateTracked(long size);
    static native long freeFunction();
    static native void free(long address);
    static native int frees(long address);

    // Failures.
    static native void fail(String kind);
    static native void misbehave(Throwable pending, String how, long handle);
    static native String takeFaults();
}
