package natptr;

import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.annotation.*;

/** peer.h, as a JavaCPP preset declares it. */
@Platform(include = "peer.h")
public class Peer {
    static { Loader.load(); }

    public static class Link extends Pointer {
        static { Loader.load(); }

        public Link() { allocate(); }
        public Link(Pointer pointer) { super(pointer); }
        private native void allocate();

        public native Link next();
        public native Link next(Link link);
        public native long value();
        public native Link value(long value);
    }

    public static class Step extends FunctionPointer {
        static { Loader.load(); }

        protected Step() { allocate(); }
        private native void allocate();

        public native int call(int value);
    }

    @NoException public static native int peer_nothing();

    @NoException public static native void peer_add(@Const FloatPointer left, @Const FloatPointer right, FloatPointer sum);

    public static native int peer_repeat(Step step, int times);
}
