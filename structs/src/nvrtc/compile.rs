//! Compiling CUDA C++ at run time.

#![allow(unsafe_code)]

use std::ffi::CString;

use pointer_core::extend::report;
use pointer_core::ffi::NULL;
use pointer_core::{Error, ErrorKind, Result};

use super::sys::*;
use crate::checks::{invalid, text_from};
use crate::cuda::{Device, Image};
use crate::handle::RawHandle;

/// The stack of the thread that runs NVRTC. It can be large, because only the pages that are used
/// take memory.
const LEAST_STACK_BYTES: usize = 256 << 20;
const STACK_BYTES_PER_LETTER: usize = 4 << 10;
const MOST_STACK_BYTES: usize = 2 << 30;

struct Program(RawHandle);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is ours, and unused from here on.
        report(unsafe { nvrtcDestroyProgram(&mut self.0.get()) });
    }
}

impl Program {
    fn log(&self) -> Result<String> {
        let mut size = 0usize;
        // SAFETY: the program is live, and the buffer has the size that it reports.
        unsafe {
            nvrtcGetProgramLogSize(self.0.get(), &mut size)?;
            text_from(size.max(1), |log| nvrtcGetProgramLog(self.0.get(), log))
        }
    }

    fn ptx(&self) -> Result<Image> {
        let mut size = 0usize;
        // SAFETY: the program is live, and the buffer has the size that it reports.
        unsafe {
            nvrtcGetPTXSize(self.0.get(), &mut size)?;
            Image::from_ptx(&text_from(size.max(1), |ptx| nvrtcGetPTX(self.0.get(), ptx))?)
        }
    }

    fn cubin(&self) -> Result<Image> {
        let mut size = 0usize;
        // SAFETY: the program is live, and the out-parameter is valid.
        unsafe { nvrtcGetCUBINSize(self.0.get(), &mut size)? };
        if size == 0 {
            return Err(invalid("with these options NVRTC makes no machine code"));
        }
        let mut cubin = vec![0u8; size];
        // SAFETY: the buffer has the size reported, and then holds a whole cubin from NVRTC.
        unsafe {
            nvrtcGetCUBIN(self.0.get(), cubin.as_mut_slice())?;
            Ok(Image::from_binary(&cubin))
        }
    }
}

/// Compiles `source` to machine code for `device`, with NVRTC's `options`. For a device that is
/// newer than NVRTC it makes PTX, which the driver compiles when it is loaded.
///
/// ```no_run
/// # use pointer_structs::{cuda::*, nvrtc};
/// let device = Device::new(0)?;
/// let source = r#"extern "C" __global__ void ones(int* out) { out[threadIdx.x] = 1; }"#;
/// let kernel = Library::load(&device, &nvrtc::compile(source, &device, &[])?)?.kernel("ones")?;
/// # pointer_core::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// A failed compilation carries the compiler's log in its message.
#[doc(alias = "nvrtcCompileProgram")]
pub fn compile(source: &str, device: &Device, options: &[&str]) -> Result<Image> {
    let (major, minor) = device.compute_capability()?;
    let older = stand_in_for(major * 10 + minor)?;
    let architecture = older.map_or_else(
        || format!("--gpu-architecture=sm_{major}{minor}"),
        |older| format!("--gpu-architecture=compute_{older}"),
    );
    let names_one =
        |option: &&str| option.starts_with("-arch") || option.starts_with("--gpu-architecture");
    let default = (!options.iter().any(names_one)).then_some(architecture.as_str());
    let terminated = |option: &str| {
        CString::new(option).map_err(|_| invalid(format!("the option {option:?} holds a NUL")))
    };
    let options =
        options.iter().copied().chain(default).map(terminated).collect::<Result<Vec<_>>>()?;
    let makes_ptx = older.is_some() && default.is_some();
    // NVRTC recurses as deep as the source nests, and does not check for a stack overflow. So it
    // runs on a thread whose stack grows with the length of the source.
    let stack = LEAST_STACK_BYTES
        .saturating_add(source.len().saturating_mul(STACK_BYTES_PER_LETTER))
        .min(MOST_STACK_BYTES);
    std::thread::scope(|threads| {
        let builder = std::thread::Builder::new().name("natptr-nvrtc".into()).stack_size(stack);
        let work = pointer_core::in_current_budget(|| compile_here(source, &options, makes_ptx));
        let no_thread = |cause| {
            Error::new(ErrorKind::OutOfMemory, format!("NVRTC's thread did not start: {cause}"))
                .with_source(cause)
        };
        builder
            .spawn_scoped(threads, work)
            .map_err(no_thread)?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// If NVRTC does not know `architecture`, the newest older architecture that it does know.
fn stand_in_for(architecture: i32) -> Result<Option<i32>> {
    let mut count = 0;
    nvrtcGetNumSupportedArchs(&mut count)?;
    let mut known = vec![0i32; count.max(0) as usize];
    // SAFETY: the array has the length that NVRTC reports.
    unsafe { nvrtcGetSupportedArchs(known.as_mut_slice())? };
    Ok(known
        .into_iter()
        .filter(|&known| known <= architecture)
        .max()
        .filter(|&best| best != architecture))
}

fn compile_here(source: &str, options: &[CString], makes_ptx: bool) -> Result<Image> {
    let list: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let count = i32::try_from(list.len()).map_err(|_| invalid("there are too many options"))?;

    // SAFETY: the strings are terminated, there are no headers, and the out-parameter is valid.
    let program = Program(RawHandle::created(|raw| unsafe {
        nvrtcCreateProgram(raw, source, "source.cu", 0, NULL, NULL)
    })?);
    // SAFETY: the program is live, and the list has `count` C strings.
    match unsafe { nvrtcCompileProgram(program.0.get(), count, list.as_slice()) } {
        Ok(()) if makes_ptx => program.ptx(),
        Ok(()) => program.cubin(),
        Err(error) => Err(error.context(program.log()?.trim_end())),
    }
}
