//! `CUlibraryHostUniversalFunctionAndDataTable`: functions with one address on host and device.

#![allow(unsafe_code)]

use natptr::cuda::*;
use natptr::{BytePointer, ErrorKind};

use crate::proof::{Proof, Stop, check, refused};

/// The sizes that `unified/build.py` gave the windows.
const FUNCTION_BYTES: usize = 256;
const DATA_BYTES: usize = 4;

pub fn prove(device: &Device) -> Proof {
    if device.compute_capability()?.0 != 9 {
        return Err(Stop::Skipped(format!(
            "the cubin is for sm_90, and this is {}",
            device.name()?
        )));
    }
    // SAFETY: the file is nvlink's output.
    let image = unsafe { Image::from_binary(include_bytes!("unified/unified.cubin")) };
    let (functions, data) = (BytePointer::new(FUNCTION_BYTES)?, BytePointer::new(DATA_BYTES)?);
    let mut table = CUlibraryHostUniversalFunctionAndDataTable::try_default()?;
    table.set_function_table(&functions)?.set_function_window_size(FUNCTION_BYTES)?;
    table.set_data_table(&data)?.set_data_window_size(DATA_BYTES)?;
    let library = Library::load_unified(device, &image, &table)?;

    let [twice, square] = [
        library.unified_function("twice")?.address(),
        library.unified_function("square")?.address(),
    ];
    let offsets = [twice, square].map(|address| address.wrapping_sub(functions.address()));
    check(offsets == [0, 128], format!("the functions resolve to functionTable + {offsets:?}"))?;

    let out = DevicePointer::<usize>::new(4, device)?;
    let arguments = [Arg::value(&square), Arg::value(&12), Arg::write(&out)];
    // SAFETY: `square` is a function of the type that the kernel calls, and it writes four words.
    unsafe {
        library.kernel("apply")?.launch(
            device.default_stream(),
            LaunchConfig::linear(1, 1),
            &arguments,
        )?
    };
    let seen = out.to_vec()?;
    check(
        seen[0] == 144,
        format!("a kernel calls square(12) through that address, and gets {}", seen[0]),
    )?;
    check(
        seen[1..] == [twice, square, data.address()],
        "it sees the host's addresses, for the variable too",
    )?;

    let too_large =
        Library::load_unified(device, &image, table.set_function_window_size(FUNCTION_BYTES + 1)?);
    refused(too_large, ErrorKind::OutOfBounds, "a window past its allocation")
}
