//! Frames as images of the `image` crate.

use image::{DynamicImage, ImageBuffer};
use natptr::{BytePointer, Result};

use super::Convertible;
use crate::Frame;
use crate::native::picture::{Scaler, Shape};
use crate::native::{ff, invalid};

/// Stands for Java's `Java2DFrameConverter`. It copies, and converts any pixel format.
#[doc(alias = "Java2DFrameConverter")]
#[derive(Debug, Default)]
pub struct ImageFrameConverter(());

impl ImageFrameConverter {
    /// A converter has no state.
    pub fn new() -> Self {
        Self(())
    }

    /// A frame as a `DynamicImage` that is grey, RGB or RGBA. Or such an image as a frame that is grey, BGR or RGBA.
    #[track_caller]
    pub fn convert<F: Convertible<Self>>(&self, from: F) -> Result<F::Output> {
        from.convert(self)
    }
}

impl Convertible<ImageFrameConverter> for &Frame {
    type Output = DynamicImage;

    fn convert(self, _: &ImageFrameConverter) -> Result<DynamicImage> {
        self.with_picture(ff::AV_PIX_FMT_NONE, |picture| {
            let (format, channels) = match picture.shape.format {
                ff::AV_PIX_FMT_GRAY8 => (ff::AV_PIX_FMT_GRAY8, 1),
                ff::AV_PIX_FMT_RGBA
                | ff::AV_PIX_FMT_BGRA
                | ff::AV_PIX_FMT_ARGB
                | ff::AV_PIX_FMT_ABGR => (ff::AV_PIX_FMT_RGBA, 4),
                _ => (ff::AV_PIX_FMT_RGB24, 3),
            };
            let (width, height) = (picture.shape.width as u32, picture.shape.height as u32);
            let (pixels, stride) =
                Scaler::new().export(picture, Shape { format, ..picture.shape }, 0)?;
            let pixels = pixels.read()?;
            let bytes = pixels
                .chunks(stride as usize)
                .map(|row| &row[..width as usize * channels])
                .collect::<Vec<_>>()
                .concat();
            let image = match channels {
                1 => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLuma8),
                3 => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgb8),
                _ => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgba8),
            };
            image.ok_or_else(|| invalid("the image is too large"))
        })
    }
}

impl Convertible<ImageFrameConverter> for &DynamicImage {
    type Output = Frame;

    fn convert(self, _: &ImageFrameConverter) -> Result<Frame> {
        let (mut bytes, channels) = match self.color() {
            color if color.has_alpha() => (self.to_rgba8().into_raw(), 4),
            color if color.has_color() => (self.to_rgb8().into_raw(), 3),
            _ => (self.to_luma8().into_raw(), 1),
        };
        if channels == 3 {
            bytes.chunks_exact_mut(3).for_each(<[u8]>::reverse);
        }
        let sizes = [self.width().into(), self.height().into(), u64::from(self.width()) * channels]
            .map(i32::try_from);
        let [Ok(image_width), Ok(image_height), Ok(image_stride)] = sizes else {
            return Err(invalid("the image is too large"));
        };
        Ok(Frame {
            image_width,
            image_height,
            image_depth: Frame::DEPTH_UBYTE,
            image_channels: channels as i32,
            image_stride,
            image: vec![BytePointer::from_vec(bytes)?.into()],
            ..Frame::default()
        })
    }
}
