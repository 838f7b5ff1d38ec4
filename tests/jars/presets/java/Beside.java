import java.nio.file.*;

/** Runs the pipeline in Java, in Rust and in Java again. The argument is the Rust library. */
public class Beside {
    static native void pipelineInRust();

    static long copiesOf(String library) throws Exception {
        return Files.readAllLines(Path.of("/proc/self/maps")).stream()
            .filter(line -> line.contains(library)).map(line -> line.substring(line.indexOf('/'))).distinct().count();
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        Pipeline.main(arguments);
        pipelineInRust();
        Pipeline.main(arguments);
        if (copiesOf("/libopencv_core.so") != 1 || copiesOf("/libjniopencv_core.so") != 2)
            throw new AssertionError("OpenCV should be shared, and its JNI library should not");
    }
}
