//! The three allocators, each on a stream of its own. None of them zeroes an allocation.

use std::ffi::c_void;

use cudarc::driver::sys;
use natptr::cuda::{Device, DevicePointer, Stream};
use natptr::{Result, c_library};

pub trait Allocator: Sized {
    type Allocation;
    const NAME: &str;

    fn on(stream: &Stream) -> Self;
    fn allocate(&self, bytes: usize) -> Result<Self::Allocation>;
    fn free(&self, place: &mut Option<Self::Allocation>);
    /// Gives all free memory back to the driver.
    fn empty(device: &Device);
}

pub struct Natptr(Stream);

impl Allocator for Natptr {
    type Allocation = DevicePointer<u8>;
    const NAME: &str = "natptr";

    fn on(stream: &Stream) -> Self {
        // The peers' streams are handed to C, and a real program's would be too.
        raw(stream);
        Self(stream.clone())
    }

    #[inline]
    fn allocate(&self, bytes: usize) -> Result<Self::Allocation> {
        DevicePointer::new_unzeroed_on(bytes, &self.0)
    }

    #[inline]
    fn free(&self, place: &mut Option<Self::Allocation>) {
        *place = None;
    }

    fn empty(_: &Device) {
        natptr::cuda::empty_cache();
    }
}

c_library! {
    static TORCH = ["torch_allocator.so"];

    unsafe extern TORCH {
        safe fn torch_start();
        safe fn torch_empty_cache();
    }
}

/// The functions are called through bare pointers, so that PyTorch pays for no check of natptr's.
pub struct PyTorch {
    stream: sys::CUstream,
    allocate: unsafe extern "C" fn(usize, sys::CUstream) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void),
}

impl PyTorch {
    /// # Safety
    /// `path` was built from `torch_allocator.cpp`.
    pub unsafe fn load(path: &std::ffi::OsStr) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { TORCH.load_from(path) }.and_then(|()| torch_start())
    }
}

impl Allocator for PyTorch {
    type Allocation = *mut c_void;
    const NAME: &str = "PyTorch";

    #[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
    fn on(stream: &Stream) -> Self {
        let [allocate, free] =
            ["torch_allocate", "torch_free"].map(|name| TORCH.symbol(name).unwrap());
        // SAFETY: these are the signatures in `torch_allocator.cpp`.
        unsafe {
            Self {
                stream: raw(stream),
                allocate: std::mem::transmute(allocate),
                free: std::mem::transmute(free),
            }
        }
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Allocation> {
        // SAFETY: the stream is live.
        Ok(unsafe { (self.allocate)(bytes, self.stream) })
    }

    fn free(&self, place: &mut Option<Self::Allocation>) {
        let Some(allocation) = place.take() else { return };
        // SAFETY: the allocation came from `allocate`, and is freed once.
        unsafe { (self.free)(allocation) }
    }

    fn empty(_: &Device) {
        torch_empty_cache().unwrap();
    }
}

/// The driver's pool at its fastest, which is when it never gives memory back by itself.
pub struct DriverPool(sys::CUstream);

fn ok(status: sys::CUresult) {
    assert_eq!(status, sys::CUresult::CUDA_SUCCESS);
}

fn raw(stream: &Stream) -> sys::CUstream {
    stream.as_raw().as_ptr().unwrap().cast()
}

fn default_pool(device: &Device) -> sys::CUmemoryPool {
    let mut pool = std::ptr::null_mut();
    // SAFETY: the out-parameter is valid.
    ok(unsafe { sys::cuDeviceGetDefaultMemPool(&mut pool, device.as_raw()) });
    pool
}

impl Allocator for DriverPool {
    type Allocation = u64;
    const NAME: &str = "cuMemAllocAsync";

    fn on(stream: &Stream) -> Self {
        let (threshold, mut most) =
            (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: the value has the attribute's type.
        ok(unsafe {
            sys::cuMemPoolSetAttribute(
                default_pool(&stream.device()),
                threshold,
                (&raw mut most).cast(),
            )
        });
        Self(raw(stream))
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the stream is live, and the out-parameter is valid.
        ok(unsafe { sys::cuMemAllocAsync(&mut address, bytes.max(1), self.0) });
        Ok(address)
    }

    fn free(&self, place: &mut Option<u64>) {
        let Some(allocation) = place.take() else { return };
        // SAFETY: the allocation came from `allocate`, and is freed once.
        ok(unsafe { sys::cuMemFreeAsync(allocation, self.0) });
    }

    fn empty(device: &Device) {
        device.synchronize().unwrap();
        // SAFETY: the pool is the device's own.
        ok(unsafe { sys::cuMemPoolTrimTo(default_pool(device), 0) });
    }
}
