//! Device code: images, and the libraries loaded from them.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use pointer_core::extend::{Access, BlockBorrow, defer, report};
use pointer_core::ffi::NULL;
use pointer_core::{Pointer, Result};

use crate::checks::{about, invalid};
use crate::cuda::context::captures::beside_captures;
use crate::cuda::context::device::Device;
use crate::cuda::context::exit::before_exit;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

/// The alignment of a window in `load_unified`. The driver would load an image with a misaligned
/// function window, and then fail each launch that uses it.
const WINDOW_ALIGN: usize = 4;

/// Device code that is ready to load: PTX, a cubin or a fatbin.
///
/// The driver takes an image without a length, and trusts the image's own headers. So arbitrary
/// bytes cannot be loaded safely, and an image is a type of its own.
#[derive(Clone)]
pub struct Image(
    /// Stored as `u64`s, to be aligned as an ELF file has to be. At least one zero byte follows the
    /// code.
    Arc<[u64]>,
);

impl Image {
    /// PTX text, which the driver compiles when it is loaded.
    ///
    /// # Errors
    /// If it holds a control character, and so could pass for a binary.
    pub fn from_ptx(ptx: &str) -> Result<Self> {
        let ptx = ptx.trim_end_matches('\0');
        match ptx.bytes().position(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
            Some(at) => Err(invalid(format!("the PTX has a control character at byte {at}"))),
            // SAFETY: each binary format starts with a control character or with invalid UTF-8, and
            // `ptx` has neither. So the driver reads it as text, up to the zero byte at its end.
            None => Ok(unsafe { Self::from_binary(ptx.as_bytes()) }),
        }
    }

    /// A cubin or a fatbin.
    ///
    /// # Safety
    /// `bytes` is a whole, undamaged file from NVIDIA's tools.
    pub unsafe fn from_binary(bytes: &[u8]) -> Self {
        let mut words = vec![0; bytes.len() / 8 + 1];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self(words.into())
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").finish_non_exhaustive()
    }
}

/// An [`Image`] loaded for one device. It is unloaded after its last
/// [`Kernel`](crate::cuda::Kernel) is dropped and the device is idle.
#[derive(Clone, Debug)]
pub struct Library(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    device: Device,
    raw: RawHandle,
    /// Anchors on the host memory whose addresses stand for unified functions and variables.
    windows: Vec<BlockBorrow<'static>>,
}

impl Library {
    /// Loads `image`.
    #[doc(alias = "cuLibraryLoadData")]
    pub fn load(device: &Device, image: &Image) -> Result<Self> {
        Self::load_with(*device, image, None, Vec::new())
    }

    /// Loads an image that has unified functions or variables, and places them in the host memory
    /// that `table` points to. That memory is never read or written, and is kept until the unload.
    ///
    /// The driver refuses an ordinary image here, and window sizes other than the image's own.
    ///
    /// # Errors
    /// Also if a window is null with a size, misaligned, released, or larger than its allocation.
    pub fn load_unified(
        device: &Device,
        image: &Image,
        table: &CUlibraryHostUniversalFunctionAndDataTable,
    ) -> Result<Self> {
        let (mut checked, mut windows) = (table.get(0)?, Vec::new());
        let mut check = |start: Pointer, size: usize| {
            if size == 0 && start.is_null() {
                return Ok(pointer_core::Address(0));
            }
            let (borrow, address) =
                (BlockBorrow::new(&start, size, Access::Anchor)?, start.current_address()?);
            if borrow.is_on_device() {
                return Err(invalid("a window is host memory, and this is device memory"));
            } else if address % WINDOW_ALIGN != 0 {
                return Err(invalid(format!("{address:#x} is not a multiple of {WINDOW_ALIGN}")));
            }
            windows.push(borrow.again(Access::Anchor)?);
            Ok(pointer_core::Address(address))
        };
        checked.functionTable = check(table.function_table()?, checked.functionWindowSize)
            .map_err(about("functionTable"))?;
        checked.dataTable =
            check(table.data_table()?, checked.dataWindowSize).map_err(about("dataTable"))?;
        Self::load_with(*device, image, Some(checked), windows)
    }

    fn load_with(
        device: Device,
        image: &Image,
        mut table: Option<CUlibraryHostUniversalFunctionAndDataTable_raw>,
        windows: Vec<BlockBorrow<'static>>,
    ) -> Result<Self> {
        let _entered = device.enter()?;
        let (mut option, count) =
            (CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE, table.is_some().into());
        let mut value: *mut c_void =
            table.as_mut().map_or(std::ptr::null_mut(), |table| std::ptr::from_mut(table).cast());
        let raw = RawHandle::created(|raw| {
            // SAFETY: an `Image` is well formed, and the driver copies it. The driver reads the one
            // option only if there is a table, and `windows` keeps that table's memory alive.
            beside_captures(|| unsafe {
                cuLibraryLoadData(raw, &*image.0, NULL, NULL, 0, &mut option, &mut value, count)
            })
        })?;
        Ok(Self(Arc::new(Loaded { device, raw, windows })))
    }

    /// The address of a unified function, which is the same on the host and in kernels. It can be
    /// passed to a kernel, but not called or read on the host.
    #[doc(alias = "cuLibraryGetUnifiedFunction")]
    pub fn unified_function(&self, name: &str) -> Result<Pointer> {
        let (_entered, mut function) = (self.0.device.enter()?, Pointer::null());
        // SAFETY: the library is live, and the out-parameter is valid.
        unsafe { cuLibraryGetUnifiedFunction(&mut function, self.0.raw.get(), name) }
            .map_err(about(name))?;
        Ok(function)
    }

    /// A reference that keeps the library loaded, for a graph that launches its kernels.
    pub(super) fn keeper(&self) -> Arc<dyn std::any::Any + Send + Sync> {
        self.0.clone()
    }

    /// The device that it was loaded for.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// The driver's handle, valid while this lives.
    pub fn as_raw(&self) -> CUlibrary {
        CUlibrary::from_address(self.0.raw.address())
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let (device, raw, windows) = (self.device, self.raw, std::mem::take(&mut self.windows));
        let unload = move || {
            // SAFETY: no handle to the library or its kernels is left, and none of them runs.
            let unloaded =
                before_exit(|| beside_captures(|| unsafe { cuLibraryUnload(raw.get()) }));
            drop(windows);
            unloaded.unwrap_or(Ok(()))
        };
        defer(move || report(device.when_idle(unload)));
    }
}
