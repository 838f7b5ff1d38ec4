//! Encodes an image with nvJPEG, call by call as it is written with JavaCPP. The pixels and
//! nvJPEG's own buffers are under one device budget.

#![allow(unsafe_code)]

use std::error::Error;
use std::process::ExitCode;

use image::RgbImage;
use natptr::Result;
use natptr::cuda::*;
use natptr::ffi::NULL;
use natptr::nvjpeg::*;
use natptr::prelude::*;

const QUALITY: i32 = 90;

#[rustfmt::skip]
fn encode(picture: &RgbImage, device: &Device) -> Result<Vec<u8>> {
    let _scope = PointerScope::open();
    let (width, height) = (picture.width() as i32, picture.height() as i32);
    let stream = Stream::new(device)?;
    let pixels = DevicePointer::from_slice(picture.as_raw(), device)?;
    let mut source = nvjpegImage_t::try_default()?;
    source.set_channel_at(0, &pixels)?.set_pitch_at(0, 3 * width as usize)?;

    let (mut handle, mut state, mut params) =
        (nvjpegHandle_t::null(), nvjpegEncoderState_t::null(), nvjpegEncoderParams_t::null());
    // SAFETY: the handles are new, and the scope destroys them newest first. The source has
    // `height` rows, and the output the length that nvJPEG asks for.
    unsafe {
        nvjpegCreateEx(NVJPEG_BACKEND_DEFAULT, &device_allocator()?, &pinned_allocator()?, 0, &mut handle)?;
        let handle = handle.into_owner()?;
        nvjpegEncoderStateCreate(&handle, &mut state, &stream)?;
        let state = state.into_owner()?;
        nvjpegEncoderParamsCreate(&handle, &mut params, &stream)?;
        let params = params.into_owner()?;
        nvjpegEncoderParamsSetQuality(&params, QUALITY, &stream)?;
        nvjpegEncoderParamsSetSamplingFactors(&params, NVJPEG_CSS_444, &stream)?;
        nvjpegEncodeImage(&handle, &state, &params, &source, NVJPEG_INPUT_RGBI, width, height, &stream)?;

        let length = SizeTPointer::new(1)?;
        nvjpegEncodeRetrieveBitstream(&handle, &state, NULL, &length, &stream)?;
        stream.synchronize()?;
        let jpeg = BytePointer::new(length.get(0)?)?;
        nvjpegEncodeRetrieveBitstream(&handle, &state, &jpeg, &length, &stream)?;
        stream.synchronize()?;
        jpeg.to_vec()
    }
}

/// The peak signal-to-noise ratio, in decibels.
fn fidelity(original: &RgbImage, decoded: &RgbImage) -> f64 {
    let errors =
        original.iter().zip(decoded.iter()).map(|(&a, &b)| f64::from(a.abs_diff(b)).powi(2));
    10.0 * (255.0 * 255.0 * original.len() as f64 / errors.sum::<f64>()).log10()
}

fn run(input: &str, output: &str, limit: &str) -> Result<(), Box<dyn Error>> {
    let picture = image::open(input).map_err(|cause| format!("{input}: {cause}"))?.into_rgb8();
    let device = Device::new(0)?;
    let (kind, (_, total)) = (device.memory_kind(), device.free_and_total_bytes()?);
    let budget = Budget::root().child("encoder");
    budget.set_limit_for(kind, Some(natptr::parse_size(limit, total)?));
    let (_entered, _current) = (budget.enter(), device.enter()?);

    let jpeg = encode(&picture, &device)?;
    std::fs::write(output, &jpeg).map_err(|cause| format!("{output}: {cause}"))?;
    let decoded = image::load_from_memory(&jpeg)?.into_rgb8();
    println!(
        "jpeg_encoder: {} bytes, {:.1} dB as the CPU decodes them; {} device bytes at the peak, of which the pixels are {}",
        jpeg.len(),
        fidelity(&picture, &decoded),
        budget.usage(kind).peak_bytes(),
        picture.len()
    );
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [input, output] => run(input, output, "256M"),
        [input, output, limit] => run(input, output, limit),
        _ => Err("usage: jpeg_encoder INPUT OUTPUT [BUDGET]".into()),
    };
    empty_cache();
    outcome
        .map_err(|error| eprintln!("jpeg_encoder: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
