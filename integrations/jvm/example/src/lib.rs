//! The Rust half of the example: a 3 x 3 median filter, in place on the pixels of an OpenCV `Mat`.

use jni::EnvUnowned;
use jni::objects::{JClass, JObject};
use natptr::prelude::*;
use natptr::{Error, ErrorKind, Result};

/// `static native void median(BytePointer pixels, Mat owner, int width)` of the class `Denoise`.
#[unsafe(no_mangle)]
extern "system" fn Java_Denoise_median<'local>(
    env: EnvUnowned<'local>,
    _class: JClass<'local>,
    pixels: JObject<'local>,
    owner: JObject<'local>,
    width: i32,
) {
    natptr_jvm::run(env, |env| {
        // SAFETY: the pixels are the `Mat`'s, and `Denoise` leaves both alone during this call.
        let pixels: BytePointer = unsafe { natptr_jvm::from_java_view(env, &pixels, &owner) }?;
        Ok(median(&mut pixels.write()?, usize::try_from(width).unwrap_or(0))?)
    });
}

/// Replaces each pixel by the median of its neighbourhood. The border repeats, as in OpenCV.
fn median(pixels: &mut [u8], width: usize) -> Result<()> {
    if width == 0 || !pixels.len().is_multiple_of(width) {
        let message = format!("{} pixels do not make rows of {width}", pixels.len());
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    let height = pixels.len() / width;
    // Three rows as they were before filtering. The budget that Java opened pays for them.
    let scratch = BytePointer::new(3 * width)?;
    let mut rows = scratch.write()?;
    for y in 0..height {
        rows.copy_within(width..2 * width, 0);
        let below = (y + 1).min(height - 1);
        rows[width..2 * width].copy_from_slice(&pixels[y * width..][..width]);
        rows[2 * width..].copy_from_slice(&pixels[below * width..][..width]);
        if y == 0 {
            rows.copy_within(width..2 * width, 0);
        }
        for (x, pixel) in pixels[y * width..][..width].iter_mut().enumerate() {
            let columns = [x.saturating_sub(1), x, (x + 1).min(width - 1)];
            let mut around: [u8; 9] =
                std::array::from_fn(|at| rows[at / 3 * width + columns[at % 3]]);
            around.sort_unstable();
            *pixel = around[4];
        }
    }
    Ok(())
}
