import static org.bytedeco.opencv.global.opencv_core.CV_8UC1;
import static org.bytedeco.opencv.global.opencv_core.NORM_HAMMING;
import static org.bytedeco.opencv.global.opencv_core.norm;
import static org.bytedeco.opencv.global.opencv_core.randu;
import static org.bytedeco.opencv.global.opencv_imgproc.FILLED;
import static org.bytedeco.opencv.global.opencv_imgproc.LINE_8;
import static org.bytedeco.opencv.global.opencv_imgproc.circle;
import static org.bytedeco.opencv.global.opencv_imgproc.medianBlur;

import natptr.Budget;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.opencv.opencv_core.Mat;
import org.bytedeco.opencv.opencv_core.Point;
import org.bytedeco.opencv.opencv_core.Scalar;

/** OpenCV makes an image, Rust filters it in place under a budget, and OpenCV checks the result. */
public final class Denoise {
    private Denoise() {}

    private static native void median(BytePointer pixels, Mat owner, int width);

    private static void median(Mat image) {
        median(image.data().capacity(image.arraySize()), image, image.cols());
    }

    public static void main(String[] arguments) {
        System.loadLibrary("filter");
        try (Mat image = noisyDisc(); Mat expected = new Mat()) {
            medianBlur(image, expected, 3);
            System.out.printf("Before, %,d bits differ from OpenCV's medianBlur.%n", differences(image, expected));

            try (Budget tight = Budget.open("tight", image.arraySize())) {
                median(image);
                throw new IllegalStateException("the filter's rows fit beside " + tight.peakBytes() + " bytes");
            } catch (OutOfMemoryError refused) {
                System.out.println("With room for the image alone: " + refused.getMessage());
            }

            try (Budget roomy = Budget.open("roomy", 4 << 20)) {
                median(image);
                System.out.printf("With 4 MiB: done, and %d bytes are still charged.%n%n", roomy.usedBytes());
                System.out.println(Budget.report());
            }

            long differences = differences(image, expected);
            System.out.printf("After, %,d bits differ.%n", differences);
            if (differences != 0 || Budget.totalBytes() != 0) {
                throw new IllegalStateException("the result is wrong, or natptr still holds memory");
            }
        }
    }

    private static Mat noisyDisc() {
        Mat image = new Mat(1080, 1920, CV_8UC1);
        randu(image, new Mat(0.0), new Mat(128.0));
        circle(image, new Point(960, 540), 300, Scalar.all(255), FILLED, LINE_8, 0);
        return image;
    }

    private static long differences(Mat first, Mat second) {
        return (long) norm(first, second, NORM_HAMMING, null);
    }
}
