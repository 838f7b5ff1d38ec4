import static org.bytedeco.ffmpeg.global.avutil.*;

import java.io.*;
import java.lang.reflect.Method;
import java.nio.*;
import java.nio.file.*;
import java.util.*;
import java.util.zip.CRC32;
import org.bytedeco.ffmpeg.avcodec.AVPacket;
import org.bytedeco.javacv.*;

/** Runs the scenarios of a file on JavaCV. `../replay.rs` does the same on natptr, and has their format. */
public class Replay {
    FFmpegFrameGrabber grabber;
    FFmpegFrameRecorder recorder;
    FFmpegFrameFilter filter;
    OpenCVFrameGrabber capture;
    String output;

    public static void main(String[] arguments) throws Exception {
        av_log_set_level(AV_LOG_QUIET);
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            if (line.isBlank() || line.startsWith("#")) continue;
            System.out.println("> " + line);
            Replay replay = new Replay();
            try {
                for (String step : line.split(" +")) replay.take(step);
            } catch (Exception failure) {
                System.out.println("failed");
                System.err.println(line + ": " + failure);
            }
            if (replay.grabber != null) replay.grabber.close();
        }
    }

    void take(String step) throws Exception {
        String[] parts = step.split("=", 2), values = parts.length > 1 ? parts[1].split(";", -1) : new String[0];
        switch (parts[0]) {
            case "open" -> grabber = new FFmpegFrameGrabber(values[0]);
            case "read", "read_seekable" -> grabber = new FFmpegFrameGrabber(new FileInputStream(values[0]));
            case "read_once" -> grabber = new FFmpegFrameGrabber(new FileInputStream(values[0]), 0);
            case "capture" -> (capture = new OpenCVFrameGrabber(values[0])).start();
            case "captured" -> {
                for (int i = 0; i < Integer.parseInt(values[0]); i++) show(capture.grab());
                System.out.println(capture.getImageWidth() + " " + capture.getFrameRate() + " " + capture.getLengthInFrames() + " " + capture.getLengthInTime());
            }
            case "info" -> describe();
            case "all" -> { for (Frame frame; (frame = grabber.grab()) != null; ) showGrabbed(frame); }
            case "images" -> { for (Frame frame; (frame = grabber.grabImage()) != null; ) showGrabbed(frame); }
            case "samples" -> { for (Frame frame; (frame = grabber.grabSamples()) != null; ) showGrabbed(frame); }
            case "keys" -> { for (Frame frame; (frame = grabber.grabKeyFrame()) != null; ) showGrabbed(frame); }
            case "next" -> showGrabbed(grabber.grab());
            case "image" -> showGrabbed(grabber.grabImage());
            case "sample" -> showGrabbed(grabber.grabSamples());
            case "packets" -> {
                for (AVPacket it; (it = grabber.grabPacket()) != null; )
                    System.out.println(it.stream_index() + " " + it.pts() + " " + it.dts() + " " + it.size() + " " + it.flags());
            }
            case "create", "write" -> {
                int[] n = Arrays.stream(values).skip(1).mapToInt(Integer::parseInt).toArray();
                output = values[0];
                recorder = parts[0].equals("create") ? new FFmpegFrameRecorder(output, n[0], n[1], n[2])
                    : new FFmpegFrameRecorder(new FileOutputStream(output), n[0], n[1], n[2]);
            }
            case "filter" -> filter = new FFmpegFrameFilter(values[0].isEmpty() ? null : values[0], values[1].isEmpty() ? null : values[1],
                grabber.getImageWidth(), grabber.getImageHeight(), grabber.getAudioChannels());
            case "copy", "copy_timed" -> {
                for (Frame frame; (frame = grabber.grab()) != null; ) {
                    if (parts[0].equals("copy_timed") && frame.image != null) recorder.setTimestamp(frame.timestamp);
                    recorder.record(frame);
                }
            }
            case "filtered" -> {
                for (Frame frame = new Frame(); frame != null; ) {
                    frame = grabber.grab();
                    for (int input = 0; input < filter.getVideoInputs(); input++) filter.push(input, frame);
                    for (Frame result; (result = filter.pull()) != null; ) {
                        show(result);
                        if (recorder != null) recorder.record(result);
                    }
                }
            }
            case "remux" -> {
                recorder.start(grabber.getFormatContext());
                for (AVPacket packet; (packet = grabber.grabPacket()) != null; ) recorder.recordPacket(packet);
            }
            case "paint" -> {
                int[] n = Arrays.stream(values).mapToInt(Integer::parseInt).toArray();
                for (int i = 0; i < n[0]; i++) {
                    Frame frame = new Frame(n[1], n[2], Frame.DEPTH_UBYTE, n[3]);
                    ByteBuffer bytes = (ByteBuffer) frame.image[0];
                    for (int at = 0; at < bytes.capacity(); at++) bytes.put(at, (byte) (at / frame.imageStride * 3 + at % frame.imageStride + i * 5));
                    recorder.record(frame);
                }
            }
            case "tone" -> {
                int count = Integer.parseInt(values[0]), rate = Integer.parseInt(values[1]), channels = Integer.parseInt(values[2]);
                short[] samples = new short[count * channels];
                for (int at = 0; at < samples.length; at++) samples[at] = (short) (at % 200 * 100 - 10000);
                recorder.recordSamples(rate, channels, ShortBuffer.wrap(samples));
            }
            case "close" -> {
                System.out.println(recorder.getFrameNumber() + " " + recorder.getTimestamp() + " " + recorder.getImageWidth() + "x" + recorder.getImageHeight());
                recorder.close();
                byte[] bytes = Files.readAllBytes(Path.of(output));
                if (values.length > 0) bytes = Arrays.copyOfRange(bytes, Integer.parseInt(values[0]), Integer.parseInt(values[1]));
                CRC32 sum = new CRC32();
                sum.update(bytes);
                System.out.println(bytes.length + " " + sum.getValue());
            }
            default -> call(parts[0], values);
        }
    }

    void call(String name, String[] values) throws Exception {
        Object target = Map.<Character, java.util.function.Supplier<Object>>of('g', () -> grabber, 'r', () -> recorder, 'f', () -> filter).get(name.charAt(0)).get();
        for (Method method : target.getClass().getMethods()) {
            Class<?>[] types = method.getParameterTypes();
            if (!method.getName().equalsIgnoreCase(name.substring(2).replace("_", "")) || types.length != values.length) continue;
            Object[] arguments = new Object[types.length];
            for (int i = 0; i < types.length; i++) arguments[i] = parse(types[i], values[i]);
            method.invoke(target, arguments);
            return;
        }
        throw new Error("no such step: " + name);
    }

    static Object parse(Class<?> type, String text) throws Exception {
        Class<?> boxed = java.lang.invoke.MethodType.methodType(type).wrap().returnType();
        return type == String.class ? text : boxed.getMethod("valueOf", String.class).invoke(null, text);
    }

    void describe() {
        FFmpegFrameGrabber g = grabber;
        System.out.printf("%s %d %s%n", g.getFormat(), g.getLengthInTime(), new TreeMap<>(g.getMetadata()).entrySet());
        if (g.hasVideo()) System.out.printf("video %d %dx%d %d %d %s %d %.4f %.4f %d %.1f %s%n", g.getVideoStream(), g.getImageWidth(), g.getImageHeight(),
            g.getPixelFormat(), g.getVideoCodec(), g.getVideoCodecName(), g.getVideoBitrate(), g.getAspectRatio(), g.getFrameRate(),
            g.getLengthInFrames(), g.getDisplayRotation() + 0.0, new TreeMap<>(g.getVideoMetadata()).entrySet());
        if (g.hasAudio()) System.out.printf("audio %d %d %d %d %d %s %d %s%n", g.getAudioStream(), g.getAudioChannels(), g.getSampleRate(), g.getSampleFormat(),
            g.getAudioCodec(), g.getAudioCodecName(), g.getAudioBitrate(), new TreeMap<>(g.getAudioMetadata()).entrySet());
    }

    void showGrabbed(Frame frame) {
        if (frame != null && frame.image != null) System.out.print("#" + grabber.getFrameNumber() + " " + frame.keyFrame + " " + frame.pictType + " ");
        if (frame != null) System.out.print(frame.streamIndex + " ");
        show(frame);
    }

    void show(Frame frame) {
        CRC32 sum = new CRC32();
        if (frame == null) {
            System.out.println("null");
        } else if (frame.image != null) {
            ByteBuffer bytes = ((ByteBuffer) frame.image[0]).duplicate();
            int channels = Math.min(frame.imageChannels, 4);
            for (int y = 0; y < frame.imageHeight; y++) sum.update(bytes.limit(y * frame.imageStride + frame.imageWidth * channels).position(y * frame.imageStride));
            System.out.printf("%d image %dx%dx%d %d %d%n", frame.timestamp, frame.imageWidth, frame.imageHeight, frame.imageChannels, frame.imageStride, sum.getValue());
        } else if (frame.samples != null) {
            for (Buffer plane : frame.samples) {
                ByteBuffer bytes = ByteBuffer.allocate(plane.limit() * 8).order(ByteOrder.nativeOrder());
                for (int at = 0; at < plane.limit(); at++) {
                    if (plane instanceof ShortBuffer it) bytes.putShort(it.get(at));
                    else if (plane instanceof FloatBuffer it) bytes.putFloat(it.get(at));
                    else if (plane instanceof IntBuffer it) bytes.putInt(it.get(at));
                    else bytes.put(((ByteBuffer) plane).get(at));
                }
                sum.update(bytes.flip());
            }
            System.out.printf("%d samples %d %d %dx%d %d%n", frame.timestamp, frame.sampleRate, frame.audioChannels, frame.samples.length, frame.samples[0].limit(), sum.getValue());
        } else {
            sum.update(frame.data.duplicate());
            System.out.println("data " + frame.type + " " + sum.getValue());
        }
    }
}
