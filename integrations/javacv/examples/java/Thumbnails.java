import java.io.File;
import javax.imageio.ImageIO;
import org.bytedeco.javacv.*;

/** Saves four thumbnails of a video. */
public class Thumbnails {
    public static void main(String[] arguments) throws Exception {
        String video = arguments.length > 0 ? arguments[0] : record("sample.mp4");
        FFmpegFrameGrabber grabber = new FFmpegFrameGrabber(video);
        grabber.start();
        grabber.setImageHeight(grabber.getImageHeight() * 128 / grabber.getImageWidth());
        grabber.setImageWidth(128);
        Java2DFrameConverter converter = new Java2DFrameConverter();
        for (int i = 0; i < 4; i++) {
            grabber.setVideoTimestamp(grabber.getLengthInTime() * i / 4);
            Frame frame = grabber.grabImage();
            if (frame == null) break;
            ImageIO.write(converter.convert(frame), "png", new File("thumbnail" + i + ".png"));
            System.out.println("thumbnail" + i + ".png shows frame " + grabber.getFrameNumber());
        }
        grabber.close();
    }

    static String record(String name) throws Exception {
        FFmpegFrameGrabber pattern = new FFmpegFrameGrabber("testsrc=duration=4:size=640x360:rate=30");
        pattern.setFormat("lavfi");
        pattern.start();
        FFmpegFrameRecorder recorder = new FFmpegFrameRecorder(name, 640, 360);
        recorder.start();
        for (Frame frame; (frame = pattern.grab()) != null; ) recorder.record(frame);
        recorder.close();
        return name;
    }
}
