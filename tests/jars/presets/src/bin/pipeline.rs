//! Draws shapes under noise, finds them again, and measures them.

use natptr::ffi::NULL;
use natptr::prelude::*;
use presets::hash_code;
use presets::org::bytedeco::opencv::global::{
    opencv_core::*, opencv_imgcodecs::*, opencv_imgproc::*,
};
use presets::org::bytedeco::opencv::opencv_core::*;

pub fn main() -> natptr::Result<()> {
    unsafe {
        let _scope = PointerScope::open();
        let image = Mat::new((240, 320, CV_8UC3, &Scalar::BLACK()?))?;
        rectangle((&image, &Rect::new((20, 30, 90, 60))?, &Scalar::YELLOW()?, FILLED, LINE_8, 0))?;
        circle((&image, &Point::new((220, 80))?, 45, &Scalar::CYAN()?, FILLED, LINE_8, 0))?;
        let mut corners = Point::new(3)?;
        for at in 0..3 {
            corners.set_position(at).set_x(60 + 70 * at)?.set_y(if at == 1 { 130 } else { 215 })?;
        }
        fillConvexPoly((&image, corners.set_position(0), 3, &Scalar::WHITE()?))?;

        let pixels: UByteIndexer = image.create_indexer()?;
        for y in 0..image.rows()? {
            for x in 0..image.cols()? {
                pixels.put([y, x, 1], pixels.get([y, x, 1])? ^ ((x * 7 + y * 13) % 23) as u8)?;
            }
        }

        let mut encoded = BytePointer::null();
        imencode((".png", &image, &mut encoded))?;
        let decoded = imdecode((&Mat::new(&encoded)?, IMREAD_COLOR))?;
        let gray = Mat::new(())?;
        cvtColor((&decoded, &gray, COLOR_BGR2GRAY))?;
        GaussianBlur((&gray, &gray, &Size::new((5, 5))?, 1.5))?;
        let mask = Mat::new(())?;
        println!(
            "threshold {}",
            threshold((&gray, &mask, 0.0, 255.0, THRESH_BINARY | THRESH_OTSU))? as i32
        );

        let contours = MatVector::new(())?;
        findContours((&mask, &contours, RETR_EXTERNAL, CHAIN_APPROX_SIMPLE))?;
        for contour in contours.get(())? {
            let bounds = boundingRect(&contour)?;
            let outline = Mat::new(())?;
            approxPolyDP((&contour, &outline, 0.02 * arcLength((&contour, true))?, true))?;
            let points: IntIndexer = outline.create_indexer()?;
            println!(
                "{}x{} at {},{}: area {}, {} corners from {},{}, green {}",
                bounds.width()?,
                bounds.height()?,
                bounds.x()?,
                bounds.y()?,
                contourArea(&contour)?.to_bits(),
                outline.rows()?,
                points.get([0, 0, 0])?,
                points.get([0, 0, 1])?,
                mean(&decoded.apply(&bounds)?)?.green()? as i32
            );
        }

        let sharp = Mat::new(())?;
        filter2D((
            &gray,
            &sharp,
            -1,
            &Mat::new(&[0_f32, -1., 0., -1., 5., -1., 0., -1., 0.])?.reshape((1, 3))?,
        ))?;
        let (least, most) = (DoublePointer::new(1)?, DoublePointer::new(1)?);
        let brightest = Point::new(())?;
        minMaxLoc((&sharp, &least, &most, NULL, &brightest, &noArray()?))?;
        println!(
            "{} to {} at {},{}",
            least.get(0)? as i32,
            most.get(0)? as i32,
            brightest.x()?,
            brightest.y()?
        );
        let mut bytes = vec![0; sharp.total(())? as usize];
        sharp.data()?.get_slice(&mut bytes)?;
        println!("hash {}, PNG of {}", hash_code(&bytes), encoded.limit());

        if let Err(failure) = GaussianBlur((&gray, &gray, &Size::new((4, 4))?, 1.5)) {
            println!("refused: {}", failure.to_string().contains("ksize.width % 2 == 1"));
        }
    }
    Ok(())
}
