import static org.bytedeco.opencv.global.opencv_core.*;
import static org.bytedeco.opencv.global.opencv_imgcodecs.*;
import static org.bytedeco.opencv.global.opencv_imgproc.*;

import java.util.Arrays;
import org.bytedeco.javacpp.*;
import org.bytedeco.javacpp.indexer.*;
import org.bytedeco.opencv.opencv_core.*;

/** Draws shapes under noise, finds them again, and measures them. */
public class Pipeline {
    public static void main(String[] arguments) {
        try (PointerScope scope = new PointerScope()) {
            Mat image = new Mat(240, 320, CV_8UC3, Scalar.BLACK);
            rectangle(image, new Rect(20, 30, 90, 60), Scalar.YELLOW, FILLED, LINE_8, 0);
            circle(image, new Point(220, 80), 45, Scalar.CYAN, FILLED, LINE_8, 0);
            Point corners = new Point(3);
            for (int at = 0; at < 3; at++) corners.position(at).x(60 + 70 * at).y(at == 1 ? 130 : 215);
            fillConvexPoly(image, corners.position(0), 3, Scalar.WHITE);

            UByteIndexer pixels = image.createIndexer();
            for (int y = 0; y < image.rows(); y++)
                for (int x = 0; x < image.cols(); x++) pixels.put(y, x, 1, pixels.get(y, x, 1) ^ (x * 7 + y * 13) % 23);

            BytePointer encoded = new BytePointer();
            imencode(".png", image, encoded);
            Mat decoded = imdecode(new Mat(encoded), IMREAD_COLOR);
            Mat gray = new Mat();
            cvtColor(decoded, gray, COLOR_BGR2GRAY);
            GaussianBlur(gray, gray, new Size(5, 5), 1.5);
            Mat mask = new Mat();
            System.out.println("threshold " + (int) threshold(gray, mask, 0, 255, THRESH_BINARY | THRESH_OTSU));

            MatVector contours = new MatVector();
            findContours(mask, contours, RETR_EXTERNAL, CHAIN_APPROX_SIMPLE);
            for (Mat contour : contours.get()) {
                Rect box = boundingRect(contour);
                Mat outline = new Mat();
                approxPolyDP(contour, outline, 0.02 * arcLength(contour, true), true);
                IntIndexer points = outline.createIndexer();
                System.out.println(box.width() + "x" + box.height() + " at " + box.x() + "," + box.y() + ": area "
                    + Double.doubleToLongBits(contourArea(contour)) + ", " + outline.rows() + " corners from "
                    + points.get(0, 0, 0) + "," + points.get(0, 0, 1) + ", green " + (int) mean(decoded.apply(box)).green());
            }

            Mat sharp = new Mat();
            filter2D(gray, sharp, -1, new Mat(0f, -1f, 0f, -1f, 5f, -1f, 0f, -1f, 0f).reshape(1, 3));
            DoublePointer least = new DoublePointer(1), most = new DoublePointer(1);
            Point brightest = new Point();
            minMaxLoc(sharp, least, most, null, brightest, noArray());
            System.out.println((int) least.get() + " to " + (int) most.get() + " at " + brightest.x() + "," + brightest.y());
            byte[] bytes = new byte[(int) sharp.total()];
            sharp.data().get(bytes);
            System.out.println("hash " + Arrays.hashCode(bytes) + ", PNG of " + encoded.limit());

            try {
                GaussianBlur(gray, gray, new Size(4, 4), 1.5);
            } catch (RuntimeException failure) {
                System.out.println("refused: " + failure.getMessage().contains("ksize.width % 2 == 1"));
            }
        }
    }
}
