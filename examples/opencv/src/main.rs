//! Draws a circle with OpenCV, blurs it and finds it again, with no JVM.

mod jars {
    include!(concat!(env!("OUT_DIR"), "/jars.rs"));
}

use jars::org::bytedeco::opencv::{
    global::opencv_core::*, global::opencv_imgproc::*, opencv_core::*,
};

fn main() -> natptr::Result<()> {
    // SAFETY: these are the calls of a correct Java program.
    unsafe {
        let image = Mat::new((480, 640, CV_8UC1, &Scalar::BLACK()?))?;
        circle((&image, &Point::new((320, 240))?, 100, &Scalar::WHITE()?))?;
        GaussianBlur((&image, &image, &Size::new((5, 5))?, 1.5))?;
        let contours = MatVector::new(())?;
        findContours((&image, &contours, RETR_EXTERNAL, CHAIN_APPROX_SIMPLE))?;
        println!("the circle is {} pixels wide", boundingRect(&contours.get(0)?)?.width()?);
    }
    Ok(())
}
