//! Safe forms of one signal primitive and one image primitive.

#![allow(unsafe_code)]

use std::ffi::c_void;

use pointer_core::Result;

use super::files::{LIBNPPIF, LIBNPPS};
use super::sys::*;
use crate::checks::{about, invalid};
use crate::cuda::{DevicePointer, Operand};

// These two functions are declared again here, because the generated ones are behind features that
// take long to build. They are given checked copies of the structs, and not views, which another
// thread could change.
pointer_core::c_library! {
    unsafe extern LIBNPPS {
        // Older versions take the length as an `int`, which is passed in the same register.
        unsafe fn nppsAdd_32f_Ctx(
            first: *const f32, second: *const f32, sum: *mut f32, len: usize, context: struct NppStreamContext,
        ) -> status NppStatus;
    }

    unsafe extern LIBNPPIF {
        unsafe fn nppiFilterBox_8u_C1R_Ctx(
            source: *const u8, source_step: i32, target: *mut u8, target_step: i32,
            region: struct NppiSize, mask: struct NppiSize, anchor: struct NppiPoint,
            context: struct NppStreamContext,
        ) -> status NppStatus;
    }
}

fn device_address(operand: &Operand<'_>) -> *mut c_void {
    std::ptr::without_provenance_mut(operand.address)
}

fn aligned(floats: Operand<'_>) -> Result<Operand<'_>> {
    match floats.address % align_of::<f32>() {
        0 => Ok(floats),
        _ => Err(invalid("the address is misaligned")),
    }
}

fn as_int(count: usize, name: &str) -> Result<i32> {
    let fitting = i32::try_from(count).ok().filter(|&count| count > 0);
    fitting
        .ok_or_else(|| invalid(format!("{name} is {count}, and must be within 1 to {}", i32::MAX)))
}

impl NppStreamContext {
    /// Queues `sum[i] = first[i] + second[i]` for `len` elements from each pointer's position.
    ///
    /// # Errors
    /// If a range is not live memory of the context's device, or a field of the context is wrong.
    #[doc(alias = "nppsAdd_32f_Ctx")]
    pub fn add_f32(
        &self,
        first: &DevicePointer<f32>,
        second: &DevicePointer<f32>,
        sum: &DevicePointer<f32>,
        len: usize,
    ) -> Result<()> {
        let (stream, context) = self.checked()?;
        let bytes = as_int(len, "len")? as usize * size_of::<f32>();
        let floats = |pointer, writes, name| {
            let operand = Operand::new(pointer, bytes, writes)
                .and_then(|operand| operand.on(stream.device()));
            operand.and_then(aligned).map_err(about(name))
        };
        let mut operands = [
            floats(first, false, "first")?,
            floats(second, false, "second")?,
            floats(sum, true, "sum")?,
        ];
        let [inputs @ .., sum] = &operands;
        if inputs
            .iter()
            .any(|input| input.address != sum.address && input.overlaps(bytes, sum, bytes))
        {
            return Err(invalid("the sum overlaps a part of an input"));
        }
        let [first, second, sum] = operands.each_ref().map(device_address);
        // SAFETY: the three ranges and the context were checked.
        stream.submit(&mut operands, || unsafe {
            nppsAdd_32f_Ctx(first, second, sum, len, context).map(drop)
        })
    }

    /// Queues a box filter of a grey image of `width` by `height` pixels, whose rows are packed.
    ///
    /// `target` gets the mean of each whole square of `side` pixels, rounded down, so it is
    /// `side - 1` pixels narrower and shorter. Errors are those of [`add_f32`](Self::add_f32).
    #[doc(alias = "nppiFilterBox_8u_C1R_Ctx")]
    pub fn filter_box_u8(
        &self,
        source: &DevicePointer<u8>,
        (width, height): (usize, usize),
        side: usize,
        target: &DevicePointer<u8>,
    ) -> Result<()> {
        let (stream, context) = self.checked()?;
        let (columns, rows, mask) =
            (as_int(width, "width")?, as_int(height, "height")?, as_int(side, "side")?);
        if side.is_multiple_of(2) || side > width.min(height) {
            return Err(invalid(format!(
                "side is {side}, and must be odd and fit in {width} by {height}"
            )));
        }
        let region = NppiSize_raw { width: columns - mask + 1, height: rows - mask + 1 };
        let (source_bytes, target_bytes) =
            (width * height, region.width as usize * region.height as usize);
        as_int(source_bytes, "the number of pixels")?;
        let pixels =
            |pointer, bytes, writes| Operand::new(pointer, bytes, writes)?.on(stream.device());
        let source = pixels(source, source_bytes, false).map_err(about("source"))?;
        let target = pixels(target, target_bytes, true).map_err(about("target"))?;
        if source.overlaps(source_bytes, &target, target_bytes) {
            return Err(invalid("the source and the target overlap"));
        }
        let first_centre = device_address(&source).wrapping_byte_add(side / 2 * (width + 1));
        let (output, anchor) =
            (device_address(&target), NppiPoint_raw { x: mask / 2, y: mask / 2 });
        let mask = NppiSize_raw { width: mask, height: mask };
        // SAFETY: every square around a pixel of the region lies in the checked source.
        stream.submit(&mut [source, target], || unsafe {
            nppiFilterBox_8u_C1R_Ctx(
                first_centre,
                columns,
                output,
                region.width,
                region,
                mask,
                anchor,
                context,
            )
            .map(drop)
        })
    }
}
