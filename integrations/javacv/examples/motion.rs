//! Lists what moves in a video, and saves the video with boxes around it, as java/Motion.java does.

#![allow(unsafe_code)]

use javacv::org::bytedeco::opencv::global::{opencv_core::*, opencv_imgproc::*};
use javacv::org::bytedeco::opencv::opencv_core::*;
use javacv::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: motion INPUT OUTPUT".into());
    };
    let mut grabber = FFmpegFrameGrabber::new(input);
    grabber.start()?;
    let mut recorder =
        FFmpegFrameRecorder::new((output, grabber.get_image_width(), grabber.get_image_height()));
    recorder.start()?;
    // SAFETY: OpenCV gets only its own objects, and no contour is used after its vector.
    unsafe {
        let converter = OpenCVFrameConverter_ToMat::new();
        let (grey, previous, change) = (Mat::new(())?, Mat::new(())?, Mat::new(())?);
        while let Some(frame) = grabber.grab_image()? {
            let image = converter.convert(&frame)?;
            cvtColor((&image, &grey, COLOR_BGR2GRAY))?;
            GaussianBlur((&grey, &grey, &Size::new((5, 5))?, 0.0))?;
            if !previous.empty()? {
                absdiff((&previous, &grey, &change))?;
                threshold((&change, &change, 20.0, 255.0, THRESH_BINARY))?;
                let contours = MatVector::new(())?;
                findContours((&change, &contours, RETR_EXTERNAL, CHAIN_APPROX_SIMPLE))?;
                for contour in contours.get(())? {
                    let rect = boundingRect(&contour)?;
                    if rect.area()? < 50 {
                        continue;
                    }
                    rectangle((&image, &rect, &Scalar::RED()?))?;
                    println!(
                        "{}: {}x{} at {},{}",
                        frame.timestamp,
                        rect.width()?,
                        rect.height()?,
                        rect.x()?,
                        rect.y()?
                    );
                }
            }
            grey.copy_to(&previous)?;
            recorder.record(&converter.convert(&image)?)?;
        }
    }
    recorder.close()?;
    Ok(grabber.close()?)
}
