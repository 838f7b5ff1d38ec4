package natptr;

import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.annotation.Name;
import org.bytedeco.javacpp.annotation.Platform;

/** A struct as a JavaCPP preset declares it. */
@Platform(include = "<time.h>")
@Name("timespec")
public class Time extends Pointer {
    static { Loader.load(); }

    public Time() { allocate(); }
    private native void allocate();

    public native long tv_nsec();
    public native Time tv_nsec(long value);
}
