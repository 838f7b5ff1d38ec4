//! Frames as Leptonica's `PIX`.
//!
//! A `PIX` keeps its pixels in 32-bit words with the first pixel in the highest bits, and pads each row to whole words.
//! So the two can share memory only on a big-endian processor. Elsewhere, as in Java, the bytes are reordered in a copy.

#![allow(unsafe_code)]

use natptr::jars::Class;
use natptr::{BytePointer, Error, ErrorKind, Result};
use presets::org::bytedeco::leptonica::PIX;
use presets::org::bytedeco::leptonica::global::leptonica::{
    REMOVE_CMAP_BASED_ON_SRC, pixConvertTo8, pixRemoveColormap,
};

use super::Convertible;
use crate::Frame;

/// Converts between a frame of bytes and a `PIX`, with the channels in the same order.
#[derive(Debug)]
pub struct LeptonicaFrameConverter(());

impl LeptonicaFrameConverter {
    /// # Safety
    /// As for any call of Leptonica: the objects that the converter takes and gives are used as Leptonica's.
    pub unsafe fn new() -> Self {
        Self(())
    }

    /// A frame as a `PIX`, or a `PIX` as a frame. A frame without an image gives a null `PIX`.
    #[track_caller]
    pub fn convert<F: Convertible<Self>>(&self, from: F) -> Result<F::Output> {
        from.convert(self)
    }
}

impl Convertible<LeptonicaFrameConverter> for &Frame {
    type Output = PIX;

    fn convert(self, _: &LeptonicaFrameConverter) -> Result<PIX> {
        if self.image.is_empty() {
            return Ok(PIX::null());
        }
        let ((pixels, step), [height, width, channels, _]) = (self.rows()?, self.dimensions()?);
        if Frame::pixel_size(self.image_depth) != 1 || ![1, 3, 4].contains(&channels) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "a PIX needs one, three or four channels of bytes",
            ));
        }
        let (pixels, bits) = (pixels.read()?, if channels == 1 { 8 } else { 32 });
        // SAFETY: the new `PIX` has so many rows of so many words, which nothing else knows yet.
        unsafe {
            let pix = PIX::create((self.image_width, self.image_height, bits))?;
            let words_per_row = pix.wpl()? as usize;
            let words = std::slice::from_raw_parts_mut(
                pix.data()?.as_ptr()?.cast::<u32>(),
                height * words_per_row,
            );
            for (words, row) in words.chunks_mut(words_per_row).zip(pixels.chunks(step)) {
                for (word, bytes) in words
                    .iter_mut()
                    .zip(row[..width * channels].chunks(if channels == 3 { 3 } else { 4 }))
                {
                    let mut whole = [0; 4];
                    whole[..bytes.len()].copy_from_slice(bytes);
                    *word = u32::from_be_bytes(whole);
                }
            }
            Ok(pix)
        }
    }
}

impl Convertible<LeptonicaFrameConverter> for &PIX {
    type Output = Frame;

    fn convert(self, converter: &LeptonicaFrameConverter) -> Result<Frame> {
        // SAFETY: the converter's maker vouches for the object, which has so many rows of so many words.
        unsafe {
            let has_palette = !self.colormap()?.is_null();
            if has_palette || ![8, 24, 32].contains(&self.d()?) {
                let mut plain = if has_palette {
                    pixRemoveColormap(self, REMOVE_CMAP_BASED_ON_SRC)
                } else {
                    pixConvertTo8(self, 0)
                }?;
                let frame = converter.convert(&plain);
                return presets::org::bytedeco::leptonica::global::leptonica::pixDestroy(
                    &mut plain,
                )
                .and(frame);
            }
            let frame = Frame::new((
                self.w()?,
                self.h()?,
                Frame::DEPTH_UBYTE,
                self.d()? / 8,
                self.wpl()?.saturating_mul(4),
            ))?;
            let pixels: BytePointer = frame.image[0].cast()?;
            let words = std::slice::from_raw_parts(
                self.data()?.as_ptr()?.cast::<u32>(),
                pixels.limit() / 4,
            );
            for (bytes, word) in pixels.write()?.chunks_exact_mut(4).zip(words) {
                bytes.copy_from_slice(&word.to_be_bytes());
            }
            Ok(frame)
        }
    }
}
