//! Writes every frame of a video to standard output, as packed RGB.

use std::error::Error;
use std::io::Write;

use natptr::ffi::NULL;
use ports::ffmpeg::*;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: decode VIDEO")?;
    // SAFETY: the calls follow FFmpeg's documentation, as they have to in Java.
    unsafe { decode(&path, &mut std::io::stdout().lock()) }
}

unsafe fn decode(path: &str, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    unsafe {
        let mut format = AVFormatContext::null();
        avformat_open_input(&mut format, path, NULL, NULL)?;
        avformat_find_stream_info(&format, NULL)?;

        let mut video = 0;
        while format.streams_at(video)?.codecpar()?.codec_type()? != AVMEDIA_TYPE_VIDEO {
            video += 1;
        }
        let parameters = format.streams_at(video)?.codecpar()?;
        let codec = avcodec_find_decoder(parameters.codec_id()?)?;
        let mut decoder = avcodec_alloc_context3(&codec)?;
        avcodec_parameters_to_context(&decoder, &parameters)?;
        avcodec_open2(&decoder, &codec, NULL)?;

        let (width, height) = (decoder.width()?, decoder.height()?);
        let scaler = sws_getContext(
            width,
            height,
            decoder.pix_fmt()?,
            width,
            height,
            AV_PIX_FMT_RGB24,
            SWS_BICUBIC,
            NULL,
            NULL,
            NULL,
        )?;
        let mut rgb = av_frame_alloc()?;
        rgb.set_format(AV_PIX_FMT_RGB24.0)?.set_width(width)?.set_height(height)?;
        av_frame_get_buffer(&rgb, 0)?;

        let mut frame = av_frame_alloc()?;
        let mut packet = av_packet_alloc()?;
        let mut row = vec![0; 3 * width as usize];
        let mut more = true;
        while more {
            more = av_read_frame(&format, &packet)? >= 0;
            if !more || packet.stream_index()? == video {
                avcodec_send_packet(&decoder, more.then_some(&packet))?;
                while avcodec_receive_frame(&decoder, &frame)? >= 0 {
                    sws_scale(
                        &scaler,
                        &frame.data()?,
                        &frame.linesize()?,
                        0,
                        height,
                        &rgb.data()?,
                        &rgb.linesize()?,
                    )?;
                    for y in 0..height {
                        rgb.data_at(0)?
                            .set_position(y * rgb.linesize_at(0)?)
                            .get_slice(&mut row)?;
                        out.write_all(&row)?;
                    }
                }
            }
            av_packet_unref(&packet)?;
        }

        av_packet_free(&mut packet)?;
        av_frame_free(&mut frame)?;
        av_frame_free(&mut rgb)?;
        sws_freeContext(&scaler)?;
        avcodec_free_context(&mut decoder)?;
        avformat_close_input(&mut format)?;
        Ok(())
    }
}
