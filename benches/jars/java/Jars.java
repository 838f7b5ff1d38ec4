import static org.bytedeco.opencv.global.opencv_core.*;
import static org.bytedeco.opencv.global.opencv_imgproc.*;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.function.LongConsumer;
import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.indexer.UByteIndexer;
import org.bytedeco.opencv.opencv_core.*;
import org.bytedeco.pytorch.LongVector;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;

/** JavaCPP's side of the rows on jars. It answers each line `WORK COUNT` with nanoseconds. */
public class Jars {
    static final String TEXT = "models/resnet-50/layer4.2.conv3.weight";
    static final Mat IMAGE = new Mat(480, 640, CV_8UC1, new Scalar(7)), SMOOTH = new Mat(), CUBE = new Mat();
    static final StringVector STRINGS = new StringVector(1).put(0, TEXT);
    static final Tensor TENSOR = torch.ones(4);
    static final int[] FEW = {2, 3, 4}, MANY = new int[4096];
    static final PointVector POINTS = new PointVector(100);
    static final LongVector NUMBERS = new LongVector(100L);
    static final BytePointer KEY = new BytePointer(1);
    static final CvMat FRAME = new CvMat();
    static final Size SIZE = new Size(5, 5);
    static final CvCmpFunc COMPARE = new CvCmpFunc() {
        @Override public int call(Pointer a, Pointer b, Pointer data) { return a.equals(b) ? 1 : 0; }
    };
    /** Calling this one goes through C++, and from there to the other. */
    static final CvCmpFunc THROUGH_CPP = new CvCmpFunc(COMPARE);

    /** Results go here, so that the compiler cannot drop the work. */
    static long sink;

    // Each work has its own loop, so that the compiler inlines into it.
    static final Map<String, LongConsumer> WORKS = Map.ofEntries(
        Map.entry("mat.rows()", count -> { for (long n = 0; n < count; n++) sink += IMAGE.rows(); }),
        Map.entry("new Size(3, 3)", count -> { for (long n = 0; n < count; n++) new Size(3, 3).close(); }),
        Map.entry("mat.row(7)", count -> { for (long n = 0; n < count; n++) IMAGE.row(7).close(); }),
        Map.entry("new Mat(8, 8)", count -> { for (long n = 0; n < count; n++) new Mat(8, 8, CV_8UC1).close(); }),
        Map.entry("mat.ptr(7).get(3)", count -> { for (long n = 0; n < count; n++) sink += IMAGE.ptr(7).get(3); }),
        Map.entry("a string in", count -> { for (long n = 0; n < count; n++) STRINGS.put(0, TEXT); }),
        Map.entry("a string out", count -> {
            for (long n = 0; n < count; n++) try (BytePointer text = STRINGS.get(0)) { sink += text.getString().length(); }
        }),
        Map.entry("an array of 3", count -> { for (long n = 0; n < count; n++) CUBE.create(FEW, CV_8UC1); }),
        Map.entry("an array of 4096", count -> { for (long n = 0; n < count; n++) new Mat(MANY).close(); }),
        Map.entry("a vector of 100 objects", count -> {
            for (long n = 0; n < count; n++) for (long at = 0, size = POINTS.size(); at < size; at++) sink += POINTS.get(at).x();
        }),
        Map.entry("a vector of 100 numbers", count -> {
            for (long n = 0; n < count; n++) for (long at = 0, size = NUMBERS.size(); at < size; at++) sink += NUMBERS.get(at);
        }),
        Map.entry("an enum", count -> { for (long n = 0; n < count; n++) sink += TENSOR.scalar_type().value; }),
        Map.entry("a callback", count -> { for (long n = 0; n < count; n++) sink += THROUGH_CPP.call(KEY, KEY, KEY); }),
        Map.entry("a pointer's setter", count -> { for (long n = 0; n < count; n++) FRAME.data_ptr(KEY); }),
        Map.entry("createIndexer()", count -> { for (long n = 0; n < count; n++) sink += IMAGE.<UByteIndexer>createIndexer().rank(); }),
        Map.entry("tensor.add, 4 floats", count -> { for (long n = 0; n < count; n++) TENSOR.add(TENSOR).close(); }),
        Map.entry("GaussianBlur, 640x480", count -> { for (long n = 0; n < count; n++) GaussianBlur(IMAGE, SMOOTH, SIZE, 1.5); }));

    public static void main(String[] arguments) throws Exception {
        setNumThreads(1);
        torch.set_num_threads(1);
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
