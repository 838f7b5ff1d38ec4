package natptr;

import java.lang.ref.Cleaner;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Java's half of {@code to_java_buffer}. Only Rust calls it. */
final class Buffers {
    private static final Cleaner CLEANER = Cleaner.create();

    private Buffers() {}

    /** Sets the buffer's window, and ends the share with this key once the buffer is collected. */
    private static Buffer adopt(ByteBuffer buffer, int position, int limit, long key) {
        buffer.order(ByteOrder.nativeOrder()).limit(limit).position(position);
        CLEANER.register(buffer, () -> release(key));
        return buffer;
    }

    private static native void release(long key);
}
