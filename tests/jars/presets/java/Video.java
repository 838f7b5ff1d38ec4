import static org.bytedeco.ffmpeg.global.avcodec.*;
import static org.bytedeco.ffmpeg.global.avformat.*;
import static org.bytedeco.ffmpeg.global.avutil.*;

import java.io.*;
import java.util.Arrays;
import org.bytedeco.ffmpeg.avcodec.*;
import org.bytedeco.ffmpeg.avformat.*;
import org.bytedeco.ffmpeg.avutil.*;
import org.bytedeco.javacpp.*;

/** Decodes a video that FFmpeg reads through a callback. The argument is the file to make for that. */
public class Video {
    public static void main(String[] arguments) throws Exception {
        new ProcessBuilder(Loader.load(org.bytedeco.ffmpeg.ffmpeg.class), "-v", "error", "-y", "-f", "lavfi", "-i",
            "testsrc=duration=1:size=160x120", "-c:v", "mpeg4", "-bf", "2", arguments[0]).inheritIO().start().waitFor();
        InputStream file = new FileInputStream(arguments[0]);
        Read_packet_Pointer_BytePointer_int read = new Read_packet_Pointer_BytePointer_int() {
            @Override public int call(Pointer opaque, BytePointer buffer, int size) {
                try {
                    byte[] bytes = new byte[size];
                    int count = file.read(bytes);
                    if (count <= 0) return AVERROR_EOF;
                    buffer.put(bytes, 0, count);
                    return count;
                } catch (IOException failure) {
                    return AVERROR_EIO();
                }
            }
        };
        AVIOContext input = avio_alloc_context(new BytePointer(av_malloc(4096)), 4096, 0, null, read, null, null);
        AVFormatContext format = avformat_alloc_context().pb(input);
        System.out.println("opened: " + avformat_open_input(format, (String) null, null, null));
        avformat_find_stream_info(format, (AVDictionary) null);
        AVCodecParameters parameters = format.streams(0).codecpar();
        AVCodec codec = avcodec_find_decoder(parameters.codec_id());
        System.out.println(codec.name().getString() + " " + parameters.width() + "x" + parameters.height());
        AVCodecContext decoder = avcodec_alloc_context3(codec);
        avcodec_parameters_to_context(decoder, parameters);
        AVDictionary options = new AVDictionary(null);
        av_dict_set(options, "threads", "2", 0);
        avcodec_open2(decoder, codec, options);
        av_dict_free(options);

        AVPacket packet = av_packet_alloc();
        AVFrame frame = av_frame_alloc();
        for (boolean more = true; more; av_packet_unref(packet)) {
            more = av_read_frame(format, packet) >= 0;
            avcodec_send_packet(decoder, more ? packet : null);
            while (avcodec_receive_frame(decoder, frame) == 0) {
                byte[] row = new byte[frame.width()];
                int hash = 0;
                for (int y = 0; y < frame.height(); y++) {
                    frame.data(0).position(y * frame.linesize(0)).get(row);
                    hash = 31 * hash + Arrays.hashCode(row);
                }
                System.out.println(frame.pts() + " " + (char) av_get_picture_type_char(frame.pict_type()) + " " + hash);
            }
        }
        av_frame_free(frame);
        av_packet_free(packet);
        avcodec_free_context(decoder);
        avformat_close_input(format);
        av_free(input.buffer());
        avio_context_free(input);
        read.close();
    }
}
