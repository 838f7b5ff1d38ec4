//! Mirrors a video, frames it, halves its volume, and saves it as H.264, as java/Transcode.java does.

use javacv::org::bytedeco::ffmpeg::global::avcodec::*;
use javacv::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: transcode INPUT OUTPUT".into());
    };
    let mut grabber = FFmpegFrameGrabber::new(input);
    grabber.start()?;
    let mut filter = FFmpegFrameFilter::new((
        "hflip,pad=iw+32:ih+32:16:16:navy",
        "volume=0.5",
        grabber.get_image_width(),
        grabber.get_image_height(),
        grabber.get_audio_channels(),
    ));
    filter.set_frame_rate(grabber.get_frame_rate());
    filter.set_sample_rate(grabber.get_sample_rate());
    filter.start()?;
    let mut recorder = FFmpegFrameRecorder::new((
        output,
        filter.get_image_width(),
        filter.get_image_height(),
        grabber.get_audio_channels(),
    ));
    recorder.set_video_codec(AV_CODEC_ID_H264);
    recorder.set_frame_rate(grabber.get_frame_rate());
    recorder.set_sample_rate(grabber.get_sample_rate());
    recorder.start()?;
    while let Some(frame) = grabber.grab()? {
        filter.push(&frame)?;
        while let Some(result) = filter.pull()? {
            recorder.record(&result)?;
        }
    }
    println!(
        "{} images of {}x{}",
        recorder.get_frame_number(),
        recorder.get_image_width(),
        recorder.get_image_height()
    );
    recorder.close()?;
    filter.close()?;
    Ok(grabber.close()?)
}
