import static org.bytedeco.ffmpeg.global.avcodec.*;

import org.bytedeco.javacv.*;

/** Mirrors a video, frames it, halves its volume, and saves it as H.264. */
public class Transcode {
    public static void main(String[] arguments) throws Exception {
        FFmpegFrameGrabber grabber = new FFmpegFrameGrabber(arguments[0]);
        grabber.start();
        FFmpegFrameFilter filter = new FFmpegFrameFilter("hflip,pad=iw+32:ih+32:16:16:navy", "volume=0.5",
            grabber.getImageWidth(), grabber.getImageHeight(), grabber.getAudioChannels());
        filter.setFrameRate(grabber.getFrameRate());
        filter.setSampleRate(grabber.getSampleRate());
        filter.start();
        FFmpegFrameRecorder recorder = new FFmpegFrameRecorder(arguments[1],
            filter.getImageWidth(), filter.getImageHeight(), grabber.getAudioChannels());
        recorder.setVideoCodec(AV_CODEC_ID_H264);
        recorder.setFrameRate(grabber.getFrameRate());
        recorder.setSampleRate(grabber.getSampleRate());
        recorder.start();
        for (Frame frame; (frame = grabber.grab()) != null; ) {
            filter.push(frame);
            for (Frame result; (result = filter.pull()) != null; ) recorder.record(result);
        }
        System.out.println(recorder.getFrameNumber() + " images of " + recorder.getImageWidth() + "x" + recorder.getImageHeight());
        recorder.close();
        filter.close();
        grabber.close();
    }
}
