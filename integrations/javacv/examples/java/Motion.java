import static org.bytedeco.opencv.global.opencv_core.*;
import static org.bytedeco.opencv.global.opencv_imgproc.*;

import org.bytedeco.javacv.*;
import org.bytedeco.opencv.opencv_core.*;

/** Lists what moves in a video, and saves the video with boxes around it. */
public class Motion {
    public static void main(String[] arguments) throws Exception {
        FFmpegFrameGrabber grabber = new FFmpegFrameGrabber(arguments[0]);
        grabber.start();
        FFmpegFrameRecorder recorder = new FFmpegFrameRecorder(arguments[1], grabber.getImageWidth(), grabber.getImageHeight());
        recorder.start();
        OpenCVFrameConverter.ToMat converter = new OpenCVFrameConverter.ToMat();
        Mat grey = new Mat(), previous = new Mat(), change = new Mat();
        for (Frame frame; (frame = grabber.grabImage()) != null; ) {
            Mat image = converter.convert(frame);
            cvtColor(image, grey, COLOR_BGR2GRAY);
            GaussianBlur(grey, grey, new Size(5, 5), 0.0);
            if (!previous.empty()) {
                absdiff(previous, grey, change);
                threshold(change, change, 20.0, 255.0, THRESH_BINARY);
                MatVector contours = new MatVector();
                findContours(change, contours, RETR_EXTERNAL, CHAIN_APPROX_SIMPLE);
                for (Mat contour : contours.get()) {
                    Rect box = boundingRect(contour);
                    if (box.area() < 50) continue;
                    rectangle(image, box, Scalar.RED);
                    System.out.println(frame.timestamp + ": " + box.width() + "x" + box.height() + " at " + box.x() + "," + box.y());
                }
            }
            grey.copyTo(previous);
            recorder.record(converter.convert(image));
        }
        recorder.close();
        grabber.close();
    }
}
