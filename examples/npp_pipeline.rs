//! Halves and blurs an image with NPP under a device budget, and checks the result on the CPU.
//!
//! Usage: `npp_pipeline INPUT OUTPUT [BUDGET]`, with PNG, JPEG or PPM files and a size such as `64M`.

#![allow(unsafe_code)]

use std::error::Error;
use std::process::ExitCode;

use image::RgbImage;
use natptr::cuda::{Device, DevicePointer, Stream, empty_cache};
use natptr::npp::*;
use natptr::prelude::*;

const CHANNELS: u32 = 3;

fn size(width: u32, height: u32) -> natptr::Result<NppiSize> {
    let mut size = NppiSize::try_default()?;
    size.set_width(width as i32)?.set_height(height as i32)?;
    Ok(size)
}

fn rect(width: u32, height: u32) -> natptr::Result<NppiRect> {
    let mut rect = NppiRect::try_default()?;
    rect.set_width(width as i32)?.set_height(height as i32)?;
    Ok(rect)
}

/// Returns the packed pixels of an image of `width` by `height`, half the size of `input`.
fn halve_and_blur(
    input: &RgbImage,
    width: u32,
    height: u32,
    device: &Device,
) -> natptr::Result<Vec<u8>> {
    let _scope = PointerScope::open();
    let (stream, _entered) = (Stream::new(device)?, device.enter()?);
    let context = NppStreamContext::for_stream(&stream)?;

    let host = device.pinned::<u8>(input.len())?;
    host.put_slice(input)?;
    let source = DevicePointer::<u8>::new_on(input.len(), &stream)?;
    let halved = DevicePointer::<u8>::new_on((width * height * CHANNELS) as usize, &stream)?;
    let blurred = DevicePointer::<u8>::new_on(halved.capacity(), &stream)?;
    stream.copy(&source, &host)?;

    let (source_step, step) = ((input.width() * CHANNELS) as i32, (width * CHANNELS) as i32);
    let (whole, half) = (size(input.width(), input.height())?, size(width, height)?);
    // SAFETY: each step and size describes its buffer, and all were allocated on this stream.
    #[rustfmt::skip]
    unsafe {
        nppiResize_8u_C3R_Ctx(
            &source, source_step, &whole, &rect(2 * width, 2 * height)?,
            &halved, step, &half, &rect(width, height)?,
            NPPI_INTER_SUPER.0 as i32, &context,
        )?;
        nppiFilterBoxBorder_8u_C3R_Ctx(
            &halved, step, &half, &NppiPoint::try_default()?,
            &blurred, step, &half,
            &size(3, 3)?, NppiPoint_raw { x: 1, y: 1 }, NPP_BORDER_REPLICATE, &context,
        )?;
    };
    blurred.to_vec()
}

/// The mean of the `side` by `side` pixels from a corner on, with the edges repeated.
fn mean(image: &RgbImage, (left, top): (i64, i64), side: i64) -> image::Rgb<u8> {
    let clamped = |at: i64, size: u32| at.clamp(0, i64::from(size) - 1) as u32;
    let pixel = |i| {
        image[(clamped(left + i % side, image.width()), clamped(top + i / side, image.height()))]
    };
    let sum = |channel: usize| (0..side * side).map(|i| i64::from(pixel(i)[channel])).sum::<i64>();
    image::Rgb([0, 1, 2].map(|channel| (sum(channel) / (side * side)) as u8))
}

fn on_cpu(input: &RgbImage, width: u32, height: u32) -> RgbImage {
    let halved = RgbImage::from_fn(width, height, |x, y| {
        mean(input, (2 * i64::from(x), 2 * i64::from(y)), 2)
    });
    RgbImage::from_fn(width, height, |x, y| mean(&halved, (i64::from(x) - 1, i64::from(y) - 1), 3))
}

fn run(input: &str, output: &str, limit: &str) -> Result<(), Box<dyn Error>> {
    let image = image::open(input).map_err(|cause| format!("{input}: {cause}"))?.into_rgb8();
    let (width, height) = (image.width() / 2, image.height() / 2);
    if width.min(height) < 3 || i32::try_from(image.len()).is_err() {
        return Err(
            format!("{input}: the image must be at least 6 by 6 pixels, and under 2 GiB").into()
        );
    }
    let (device, budget) = (Device::new(0)?, Budget::root().child("pipeline"));
    let limit = natptr::parse_size(limit, device.free_and_total_bytes()?.1)?;
    budget.set_limit_for(device.memory_kind(), Some(limit));
    let _entered = budget.enter();
    let pixels = halve_and_blur(&image, width, height, &device)?;

    // The two may round the first step differently.
    let worst = pixels
        .iter()
        .zip(&*on_cpu(&image, width, height))
        .map(|(gpu, cpu)| gpu.abs_diff(*cpu))
        .max();
    if worst > Some(1) {
        return Err(format!("a pixel differs from the CPU's by {worst:?}").into());
    }
    let result =
        RgbImage::from_raw(width, height, pixels).ok_or("the result has the wrong size")?;
    result.save(output).map_err(|cause| format!("{output}: {cause}"))?;
    let peak = budget.usage(device.memory_kind()).peak_bytes();
    println!(
        "npp_pipeline: {width} by {height} pixels, within 1 of the CPU's, in {peak} of {limit} device bytes"
    );
    Ok(budget.close()?)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [input, output] => run(input, output, "256M"),
        [input, output, limit] => run(input, output, limit),
        _ => Err("usage: npp_pipeline INPUT OUTPUT [BUDGET]".into()),
    };
    empty_cache();
    outcome
        .map_err(|error| eprintln!("npp_pipeline: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
