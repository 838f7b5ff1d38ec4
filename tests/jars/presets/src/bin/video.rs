//! Decodes a video that FFmpeg reads through a callback. The argument is the file to make for that.

use std::io::Read;
use std::process::Command;

use natptr::ffi::NULL;
use natptr::jars::Loader;
use natptr::prelude::*;
use presets::hash_code;
use presets::org::bytedeco::ffmpeg::global::{avcodec::*, avformat::*, avutil::*};
use presets::org::bytedeco::ffmpeg::{avformat::*, avutil::*, ffmpeg};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    Command::new(Loader::load(ffmpeg::CLASS)?)
        .args([
            "-v",
            "error",
            "-y",
            "-f",
            "lavfi",
            "-i",
            "testsrc=duration=1:size=160x120",
            "-c:v",
            "mpeg4",
            "-bf",
            "2",
            &arguments[0],
        ])
        .status()?;
    let file = std::fs::File::open(&arguments[0])?;
    unsafe {
        let read = Read_packet_Pointer_BytePointer_int::new(
            AVERROR_EIO()?,
            move |_opaque, buffer, size| {
                let mut bytes = vec![0; size as usize];
                match (&file).read(&mut bytes) {
                    Ok(0) => Ok(AVERROR_EOF),
                    Ok(count) => buffer.put_slice(&bytes[..count]).map(|_| count as i32),
                    Err(_) => AVERROR_EIO(),
                }
            },
        )?;
        let mut input = avio_alloc_context((
            &BytePointer::cast_from(&av_malloc(4096)?),
            4096,
            0,
            NULL,
            &read,
            NULL,
            NULL,
        ))?;
        // Java must keep its callback from the collector. Here the context keeps it.
        drop(read);
        let mut format = avformat_alloc_context()?;
        format.set_pb(&input)?;
        println!("opened: {}", avformat_open_input((&mut format, None::<&str>, NULL, NULL))?);
        avformat_find_stream_info((&format, &mut AVDictionary::null()))?;
        let parameters = format.streams_at(0)?.codecpar()?;
        let codec = avcodec_find_decoder(parameters.codec_id()?)?;
        println!(
            "{} {}x{}",
            codec.name()?.get_string()?,
            parameters.width()?,
            parameters.height()?
        );
        let mut decoder = avcodec_alloc_context3(&codec)?;
        avcodec_parameters_to_context(&decoder, &parameters)?;
        let mut options = AVDictionary::null();
        av_dict_set((&mut options, "threads", "2", 0))?;
        avcodec_open2((&decoder, &codec, &mut options))?;
        av_dict_free(&mut options)?;

        let mut packet = av_packet_alloc()?;
        let mut frame = av_frame_alloc()?;
        let mut more = true;
        while more {
            more = av_read_frame(&format, &packet)? >= 0;
            avcodec_send_packet(&decoder, more.then_some(&packet))?;
            while avcodec_receive_frame(&decoder, &frame)? == 0 {
                let mut row = vec![0; frame.width()? as usize];
                let mut hash = 0_i32;
                for y in 0..frame.height()? {
                    frame
                        .data_at(0)?
                        .set_position(y * frame.linesize_at(0)?)
                        .get_slice(&mut row)?;
                    hash = hash.wrapping_mul(31).wrapping_add(hash_code(&row));
                }
                println!(
                    "{} {} {hash}",
                    frame.pts()?,
                    av_get_picture_type_char(frame.pict_type()?)? as u8 as char
                );
            }
            av_packet_unref(&packet)?;
        }
        av_frame_free(&mut frame)?;
        av_packet_free(&mut packet)?;
        avcodec_free_context(&mut decoder)?;
        avformat_close_input(&mut format)?;
        av_free(&input.buffer()?)?;
        avio_context_free(&mut input)?;
    }
    Ok(())
}
