//! Kernels and their launches.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use pointer_core::ffi::NULL;
use pointer_core::{Element, Error, ErrorKind, PointerType, Result};
use smallvec::SmallVec;

use super::library::Library;
use crate::checks::{about, invalid};
use crate::cuda::context::captures::beside_captures;
use crate::cuda::stream::enqueue::{Operands, Use};
use crate::cuda::stream::handle::Stream;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

/// An entry point of a [`Library`], which it keeps loaded.
#[derive(Clone, Debug)]
pub struct Kernel {
    library: Library,
    name: Arc<str>,
    function: RawHandle,
    /// `None` with a driver older than 12.4, which cannot tell.
    parameter_sizes: Option<Arc<[usize]>>,
    /// The driver is known to allow the function this much dynamic shared memory.
    allowed_shared_bytes: Arc<AtomicU32>,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

impl LaunchConfig {
    /// `blocks` blocks of `threads` threads, in one dimension.
    pub const fn linear(blocks: u32, threads: u32) -> Self {
        Self::new([blocks, 1, 1], [threads, 1, 1])
    }

    /// A grid of blocks, and the threads of each, as x, y and z.
    pub const fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, shared_bytes: 0 }
    }

    /// Gives each block this much dynamic shared memory, up to all that the device has.
    #[must_use]
    pub const fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// One argument of a launch.
#[derive(Clone, Copy)]
pub struct Arg<'a>(Passed<'a>);

#[derive(Clone, Copy)]
enum Passed<'a> {
    Value(&'a [u8]),
    Memory(Use<'a>),
}

impl<'a> Arg<'a> {
    /// A number, an address or a plain struct.
    pub fn value(value: &'a impl Element) -> Self {
        Self(Passed::Value(bytemuck::bytes_of(value)))
    }

    /// Device or pinned memory that the kernel only reads, from the pointer's position. Other
    /// streams may read it at the same time.
    pub fn read(pointer: &'a impl PointerType) -> Self {
        Self(Passed::Memory(Use::read(pointer)))
    }

    /// Device or pinned memory that the kernel may write, from the pointer's position.
    pub fn write(pointer: &'a impl PointerType) -> Self {
        Self(Passed::Memory(Use::write(pointer)))
    }

    fn size(&self) -> usize {
        match self.0 {
            Passed::Value(bytes) => bytes.len(),
            Passed::Memory(_) => size_of::<usize>(),
        }
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Passed::Value(bytes) => f.debug_tuple("Value").field(&bytes).finish(),
            Passed::Memory(memory) => memory.fmt(f),
        }
    }
}

impl Library {
    /// The kernel with this name, which is mangled unless it is declared `extern "C"`.
    #[doc(alias = "cuLibraryGetKernel", alias = "cuModuleGetFunction")]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let _entered = self.device().enter()?;
        // SAFETY: the library is live, and the out-parameter is valid.
        let kernel =
            RawHandle::created(|raw| unsafe { cuLibraryGetKernel(raw, &self.as_raw(), name) });
        let kernel = kernel.map_err(about(name))?;
        // SAFETY: the kernel lives as long as the library, and the out-parameter is valid.
        let load = |raw: &mut *mut c_void| unsafe { cuKernelGetFunction(raw, kernel.get()) };
        let function = beside_captures(|| RawHandle::created(load))?;
        Ok(Kernel {
            library: self.clone(),
            name: name.into(),
            function,
            parameter_sizes: parameter_sizes(kernel)?,
            allowed_shared_bytes: Arc::default(),
        })
    }
}

fn parameter_sizes(kernel: RawHandle) -> Result<Option<Arc<[usize]>>> {
    let mut sizes = Vec::new();
    loop {
        let (mut offset, mut size) = (0usize, 0usize);
        // SAFETY: the kernel is live, and the out-parameters are valid.
        match unsafe { cuKernelGetParamInfo(kernel.get(), sizes.len(), &mut offset, &mut size) } {
            Ok(()) => sizes.push(size),
            Err(error) if error.kind() == ErrorKind::SymbolNotFound => return Ok(None),
            // The driver reports the end of the list as an invalid index.
            Err(error) if error.status_code() == Some(CUDA_ERROR_INVALID_VALUE.0.into()) => {
                return Ok(Some(sizes.into()));
            }
            Err(error) => return Err(error),
        }
    }
}

impl Kernel {
    /// Queues a run of the kernel. Its memory arguments are kept and ordered as for
    /// [`Stream::copy`].
    ///
    /// ```no_run
    /// # use pointer_core::*;
    /// # use pointer_structs::cuda::*;
    /// # fn run(scale: Kernel, stream: Stream, values: DevicePointer<f32>) -> Result<()> {
    /// // __global__ void scale(float* values, float factor, int count)
    /// let arguments = [Arg::write(&values), Arg::value(&2.0f32), Arg::value(&1024i32)];
    /// // SAFETY: the kernel touches the first `count` elements, and `values` has 1024.
    /// unsafe { scale.launch(&stream, LaunchConfig::linear(4, 256), &arguments) }
    /// # }
    /// ```
    ///
    /// # Safety
    /// The kernel takes these arguments, stays within their memory, writes only what is passed as
    /// [`Arg::write`], and any other address that it uses is valid until it ends.
    ///
    /// # Errors
    /// If the number or the sizes of the arguments are wrong (checked from driver 12.4 on), or
    /// memory is released, guarded, host memory that is not pinned, or of a device to which
    /// there is no [peer access](crate::cuda::Device::enable_peer_access).
    #[doc(alias = "cuLaunchKernel")]
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        arguments: &[Arg<'_>],
    ) -> Result<()> {
        self.check(stream, arguments).map_err(about(&self.name))?;
        // The driver takes an array with one pointer to each argument's value: the first half of
        // `table`. The value of a memory argument is its address, which is stored in the second
        // half.
        let mut table = SmallVec::<[*mut c_void; 32]>::new();
        (0..2 * arguments.len()).for_each(|_| table.push(std::ptr::null_mut()));
        let (parameters, addresses) = table.split_at_mut(arguments.len());
        let mut operands = Operands::new();
        for (number, (argument, address)) in arguments.iter().zip(addresses).enumerate() {
            parameters[number] = match argument.0 {
                Passed::Value(bytes) => bytes.as_ptr().cast_mut().cast(),
                Passed::Memory(memory) => {
                    let blame =
                        |error: Error| error.context(format!("{}, argument {number}", self.name));
                    let added = memory.add_to(&mut operands, stream.device()).map_err(blame)?;
                    if added != 0 && operands.last().is_some_and(|operand| operand.is_pageable()) {
                        return Err(blame(invalid(
                            "a kernel cannot reach host memory that is not pinned",
                        )));
                    }
                    *address = std::ptr::without_provenance_mut(added);
                    std::ptr::from_mut(address).cast()
                }
            };
        }
        let LaunchConfig { grid: [x, y, z], block: [width, height, depth], shared_bytes } = config;
        if shared_bytes > self.allowed_shared_bytes.load(Relaxed) {
            self.allow_shared_bytes(shared_bytes).map_err(about(&self.name))?;
        }
        stream.recording().inspect(|graph| graph.keep_alive(self.library.keeper()));
        let function = self.function.get();
        // SAFETY: the function and the stream are live, and each parameter points to a value that
        // outlives the call. The caller guarantees that the kernel takes these arguments and stays
        // within their memory.
        stream.submit(&mut operands, || unsafe {
            cuLaunchKernel(
                function,
                x,
                y,
                z,
                width,
                height,
                depth,
                shared_bytes,
                stream.raw(),
                parameters,
                NULL,
            )
        })
    }

    /// The driver's handle of the function, valid while this lives.
    pub fn as_raw(&self) -> CUfunction {
        CUfunction::from_address(self.function.address())
    }

    /// Lets the function use `bytes` of dynamic shared memory. Unless it is asked for more, the
    /// driver allows 48 KiB of static and dynamic shared memory together.
    #[cold]
    fn allow_shared_bytes(&self, bytes: u32) -> Result<()> {
        // The lock keeps two `Kernel`s of one function from lowering each other's setting.
        static SETTING: Mutex<()> = Mutex::new(());
        let (device, function) = (self.library.device(), self.function.get());
        let (_entered, _turn) = (device.enter()?, SETTING.lock());
        let attribute = |name| {
            let mut value = 0i32;
            // SAFETY: the function is live, and the out-parameter is valid.
            unsafe { cuFuncGetAttribute(&mut value, name, function) }.map(|()| i64::from(value))
        };
        let dynamic = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        if i64::from(bytes) > attribute(dynamic)? {
            let all = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
            let most = i64::from(all) - attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            if i64::from(bytes) > most {
                return Err(invalid(format!(
                    "the launch asks for {bytes} bytes of shared memory, and {device:?} can give it {most}"
                )));
            }
            // SAFETY: the function is live, and a higher allowance harms no launch.
            unsafe { cuFuncSetAttribute(function, dynamic, bytes as i32)? };
        }
        self.allowed_shared_bytes.fetch_max(bytes, Relaxed);
        Ok(())
    }

    #[inline]
    fn check(&self, stream: &Stream, arguments: &[Arg<'_>]) -> Result<()> {
        let (own, other) = (self.library.device(), stream.device());
        if own != other {
            own.check()?;
            return Err(invalid(format!(
                "the kernel is loaded for {own:?}, and the stream is on {other:?}"
            )));
        }
        match &self.parameter_sizes {
            Some(sizes) if !arguments.iter().map(Arg::size).eq(sizes.iter().copied()) => {
                let given: Vec<usize> = arguments.iter().map(Arg::size).collect();
                Err(invalid(format!(
                    "the parameters have sizes {sizes:?}, and the arguments {given:?}"
                )))
            }
            _ => Ok(()),
        }
    }
}
