//! `NppStreamContext`: built from device attributes, and used by a signal and an image primitive.

use natptr::ErrorKind;
use natptr::cuda::{Device, DevicePointer, Stream};
use natptr::npp::NppStreamContext;

use crate::proof::{Proof, check, refused};

pub fn prove(device: &Device) -> Proof {
    let (built, own) = (
        NppStreamContext::for_stream(device.default_stream())?,
        NppStreamContext::from_library(device)?,
    );
    let is_same = natptr::memcmp(&built, &own, built.sizeof())?.is_eq();
    check(
        is_same,
        format!(
            "it equals libnppc's own, with {} multiprocessors",
            built.n_multi_processor_count()?
        ),
    )?;

    let mut context = NppStreamContext::for_stream(&Stream::new(device)?)?;
    let first: Vec<f32> = (0..100_000).map(|i| (i as f32).sin()).collect();
    let second: Vec<f32> = (0..100_000).map(|i| (i as f32).sqrt()).collect();
    let (a, b) =
        (DevicePointer::from_slice(&first, device)?, DevicePointer::from_slice(&second, device)?);
    let sum = DevicePointer::new(first.len(), device)?;
    context.add_f32(&a, &b, &sum, first.len())?;
    let expected: Vec<f32> = first.iter().zip(&second).map(|(a, b)| a + b).collect();
    check(sum.to_vec()? == expected, "nppsAdd_32f_Ctx matches the CPU")?;

    let (width, height) = (321, 200);
    let pixels: Vec<u8> = (0..width * height).map(|i| (i * i / 7) as u8).collect();
    let blurred = DevicePointer::new((width - 2) * (height - 2), device)?;
    context.filter_box_u8(
        &DevicePointer::from_slice(&pixels, device)?,
        (width, height),
        3,
        &blurred,
    )?;
    check(
        blurred.to_vec()? == box_filter(&pixels, width, height),
        "nppiFilterBox_8u_C1R_Ctx matches the CPU",
    )?;

    refused(
        context.add_f32(&a, &b, &sum, first.len() + 1),
        ErrorKind::OutOfBounds,
        "a length past the arrays",
    )?;
    let wrong = context.set_n_max_threads_per_block(0)?.add_f32(&a, &b, &sum, 1);
    refused(wrong, ErrorKind::InvalidArgument, "a wrong field")
}

fn box_filter(pixels: &[u8], width: usize, height: usize) -> Vec<u8> {
    let mean = |x: usize, y: usize| {
        let square = (0..9).map(|i| u32::from(pixels[(y + i / 3) * width + x + i % 3]));
        (square.sum::<u32>() / 9) as u8
    };
    (0..height - 2).flat_map(|y| (0..width - 2).map(move |x| mean(x, y))).collect()
}
