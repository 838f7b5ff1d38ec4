import java.nio.file.*;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.ffmpeg.global.avutil;
import org.bytedeco.javacv.*;

/** The other side of compare.rs, which has the method. */
public class Compare {
    public static void main(String[] arguments) throws Exception {
        avutil.av_log_set_level(avutil.AV_LOG_QUIET);
        long best = Long.MAX_VALUE;
        for (int round = 0; round < Integer.parseInt(arguments[2]); round++) {
            long start = System.nanoTime();
            work(arguments[0], arguments[1]);
            best = Math.min(best, System.nanoTime() - start);
        }
        System.out.println(best + "\n" + Files.readString(Path.of("/proc/self/status")));
    }

    static void work(String kind, String file) throws Exception {
        try (FFmpegFrameGrabber grabber = new FFmpegFrameGrabber(file)) {
            grabber.start();
            int width = grabber.getImageWidth(), height = grabber.getImageHeight();
            switch (kind) {
                case "first" -> grabber.grabImage();
                case "decode" -> { while (grabber.grab() != null); }
                case "seek" -> {
                    for (int i = 9; i >= 0; i--) {
                        grabber.setVideoTimestamp(grabber.getLengthInTime() * i / 10);
                        grabber.grabImage();
                    }
                }
                case "mat" -> {
                    try (OpenCVFrameConverter.ToMat converter = new OpenCVFrameConverter.ToMat()) {
                        for (Frame frame; (frame = grabber.grabImage()) != null; ) converter.convert(converter.convert(frame));
                    }
                }
                case "filter" -> {
                    try (FFmpegFrameFilter filter = new FFmpegFrameFilter("hflip", width, height)) {
                        filter.start();
                        for (Frame frame; (frame = grabber.grabImage()) != null; filter.pull()) filter.push(frame);
                    }
                }
                default -> {
                    try (FFmpegFrameRecorder recorder = new FFmpegFrameRecorder("out.mp4", width, height, grabber.getAudioChannels())) {
                        if (kind.equals("remux")) {
                            recorder.start(grabber.getFormatContext());
                            for (AVPacket packet; (packet = grabber.grabPacket()) != null; ) recorder.recordPacket(packet);
                        } else {
                            recorder.start();
                            for (Frame frame; (frame = grabber.grab()) != null; ) recorder.record(frame);
                        }
                    }
                }
            }
        }
    }
}
