//! Saves four thumbnails of a video, as java/Thumbnails.java does. Without an argument it first records one.

use javacv::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let video = std::env::args().nth(1).map_or_else(|| record("sample.mp4"), Ok)?;
    let mut grabber = FFmpegFrameGrabber::new(video);
    grabber.start()?;
    grabber.set_image_height(grabber.get_image_height() * 128 / grabber.get_image_width().max(1));
    grabber.set_image_width(128);
    let converter = ImageFrameConverter::new();
    for i in 0..4 {
        grabber.set_video_timestamp(grabber.get_length_in_time() * i / 4)?;
        let frame = grabber.grab_image()?;
        let Some(frame) = frame else { break };
        converter.convert(&frame)?.save(format!("thumbnail{i}.png"))?;
        println!("thumbnail{i}.png shows frame {}", grabber.get_frame_number());
    }
    Ok(grabber.close()?)
}

fn record(name: &str) -> natptr::Result<String> {
    let mut pattern = FFmpegFrameGrabber::new("testsrc=duration=4:size=640x360:rate=30");
    pattern.set_format("lavfi");
    pattern.start()?;
    let mut recorder = FFmpegFrameRecorder::new((name, 640, 360));
    recorder.start()?;
    pattern.try_for_each(|frame| recorder.record(&frame?))?;
    recorder.close()?;
    Ok(name.into())
}
