//! A GPU and its primary context.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use pointer_core::extend::report;
use pointer_core::ffi::NULL;
use pointer_core::{Error, ErrorKind, MemoryKind, Result};

use super::captures::beside_captures;
use super::exit;
use crate::checks::{invalid, text_from};
use crate::cuda::sys::*;
use crate::handle::RawHandle;

/// A GPU, with its primary context: the one that the runtime API, cudarc and PyTorch use too.
///
/// The context stays alive until the process ends, so memory may be freed at any time and on any
/// thread. Every safe call makes it current for itself, and leaves the thread's context as it was.
///
/// A reset, such as `cudaDeviceReset`, destroys the context with its streams and memory. Calls on
/// those then fail, and [`new`](Self::new) makes another `Device`. Release all pinned memory before
/// a reset, because the host cannot be kept from reading it.
#[derive(Clone, Copy)]
pub struct Device(&'static Opened);

struct Opened {
    ordinal: u16,
    raw: CUdevice,
    context: RawHandle,
    /// A reset keeps the context's handle but changes its id. Drivers before 12.0 have no ids.
    context_id: Option<u64>,
    was_reset: AtomicBool,
}

static OPENED: Mutex<BTreeMap<u16, Device>> = Mutex::new(BTreeMap::new());

/// Keeps a device's context current on this thread. See [`Device::enter`].
#[derive(Debug)]
#[must_use = "dropping this restores the previous context"]
pub struct EnteredDevice {
    was_pushed: bool,
    not_send: PhantomData<*const ()>,
}

impl Device {
    /// The number of GPUs.
    ///
    /// # Errors
    /// If the driver is missing or finds no GPU.
    pub fn count() -> Result<u16> {
        let mut count = 0;
        cuInit(0)?;
        cuDeviceGetCount(&mut count)?;
        Ok(u16::try_from(count).unwrap_or(u16::MAX))
    }

    /// The GPU with this ordinal. The first call loads the driver and creates the context.
    pub fn new(ordinal: u16) -> Result<Self> {
        let mut opened = OPENED.lock();
        if let Some(&device) = opened.get(&ordinal).filter(|device| !device.was_reset()) {
            return Ok(device);
        }
        let count = Self::count()?;
        if ordinal >= count {
            return Err(invalid(format!("there is no device {ordinal}: the driver has {count}")));
        }
        let mut raw = 0;
        cuDeviceGet(&mut raw, ordinal.into())?;
        // SAFETY: the out-parameter is valid. The context is never released.
        let context =
            RawHandle::created(|context| unsafe { cuDevicePrimaryCtxRetain(context, raw) })?;
        exit::watch();
        let (context_id, was_reset) = (id_of(context).ok(), false.into());
        let device =
            Self(Box::leak(Box::new(Opened { ordinal, raw, context, context_id, was_reset })));
        opened.insert(ordinal, device);
        Ok(device)
    }

    /// The devices that [`new`](Self::new) has been called for.
    #[cfg(feature = "nvml")]
    pub(crate) fn opened() -> Vec<Self> {
        OPENED.lock().values().copied().collect()
    }

    /// Its number among the visible GPUs.
    pub fn ordinal(&self) -> u16 {
        self.0.ordinal
    }

    /// The kind under which budgets count this device's memory.
    pub fn memory_kind(&self) -> MemoryKind {
        MemoryKind::Device(self.0.ordinal)
    }

    /// The driver's handle of the device.
    pub fn as_raw(&self) -> CUdevice {
        self.0.raw
    }

    /// The driver's handle of the primary context.
    pub fn raw_context(&self) -> CUcontext {
        CUcontext::from_address(self.0.context.address())
    }

    /// The product's name.
    pub fn name(&self) -> Result<String> {
        // SAFETY: the buffer has the length given.
        text_from(256, |name| unsafe { cuDeviceGetName(name, 256, self.0.raw) })
    }

    /// The identifier that NVML and Vulkan know it by.
    pub fn uuid(&self) -> Result<[u8; 16]> {
        let mut uuid = bytemuck::Zeroable::zeroed();
        cuDeviceGetUuid(&mut uuid, self.0.raw)?;
        Ok(uuid.bytes)
    }

    /// One of the `CU_DEVICE_ATTRIBUTE_*` values.
    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<i32> {
        let mut value = 0;
        cuDeviceGetAttribute(&mut value, attribute, self.0.raw)?;
        Ok(value)
    }

    /// The major and minor number of its architecture.
    pub fn compute_capability(&self) -> Result<(i32, i32)> {
        let major = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok((major, self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
    }

    /// The free and the total bytes, as the driver sees them.
    #[doc(alias = "cuMemGetInfo")]
    pub fn free_and_total_bytes(&self) -> Result<(u64, u64)> {
        let (_entered, mut free, mut total) = (self.enter()?, 0, 0);
        cuMemGetInfo(&mut free, &mut total)?;
        Ok((free as u64, total as u64))
    }

    /// Makes the context current on this thread, as the generated driver functions need it to be.
    #[inline]
    pub fn enter(&self) -> Result<EnteredDevice> {
        self.check()?;
        // SAFETY: the out-parameter is valid.
        let was_pushed =
            RawHandle::created(|current| unsafe { cuCtxGetCurrent(current) })? != self.0.context;
        if was_pushed {
            // SAFETY: the context is never released.
            unsafe { cuCtxPushCurrent(self.0.context.get())? };
        }
        Ok(EnteredDevice { was_pushed, not_send: PhantomData })
    }

    /// Fails if the context was reset, or the process is ending.
    #[inline]
    pub(in crate::cuda) fn check(&self) -> Result<()> {
        if self.is_gone() { Err(self.gone()) } else { Ok(()) }
    }

    /// Whether the context's handles are dead, and must not reach the driver.
    #[inline]
    pub(in crate::cuda) fn is_gone(&self) -> bool {
        exit::has_begun() || self.was_reset()
    }

    #[inline]
    fn was_reset(&self) -> bool {
        let Some(known) = self.0.context_id.filter(|_| !exit::has_begun()) else { return false };
        self.0.was_reset.load(Relaxed)
            || match id_of(self.0.context) {
                Ok(id) if id == known => false,
                answer => self.note_reset(answer),
            }
    }

    /// Handles an id that has changed or could not be read, and says whether the context was reset.
    #[cold]
    fn note_reset(&self, id: Result<u64>) -> bool {
        let dead =
            [CUDA_ERROR_CONTEXT_IS_DESTROYED, CUDA_ERROR_INVALID_CONTEXT, CUDA_ERROR_DEINITIALIZED];
        let says_dead =
            |error: Error| dead.iter().any(|it| error.status_code() == Some(it.0.into()));
        let was_reset = id.err().is_none_or(says_dead);
        crate::cuda::trouble::note();
        self.0.was_reset.fetch_or(was_reset, Relaxed) || was_reset
    }

    #[cold]
    fn gone(&self) -> Error {
        let cause = match exit::has_begun() {
            true => "the process is ending".into(),
            false => format!("its context was reset; call Device::new({}) again", self.0.ordinal),
        };
        Error::new(ErrorKind::Released, format!("{self:?} is gone: {cause}"))
    }

    /// Runs `call`, or fails if the context is gone. The process's exit waits for the call, so a
    /// thread that may outlive `main` can use this.
    pub(in crate::cuda) fn while_alive<R>(&self, call: impl FnOnce() -> Result<R>) -> Result<R> {
        exit::before_exit(|| self.check().and_then(|()| call())).unwrap_or_else(|| Err(self.gone()))
    }

    /// Runs `destroy`, which destroys an object of this context. If the context is gone, the object
    /// went with it, and `destroy` is skipped.
    pub(in crate::cuda) fn unless_gone(&self, destroy: impl FnOnce() -> Result<()>) -> Result<()> {
        exit::before_exit(|| if self.is_gone() { Ok(()) } else { destroy() }).unwrap_or(Ok(()))
    }

    /// Like `unless_gone`, for a call that needs the context to be current or that a capture would
    /// forbid.
    pub(in crate::cuda) fn clean_up(&self, destroy: impl FnOnce() -> Result<()>) -> Result<()> {
        self.unless_gone(|| {
            // If the context cannot be entered, `destroy` runs anyway. The driver can free without
            // a current context, and skipping the call would leak.
            let entered = self.enter();
            beside_captures(destroy).map_err(|error| entered.err().unwrap_or(error))
        })
    }
}

#[inline]
fn id_of(context: RawHandle) -> Result<u64> {
    let mut id = 0u64;
    // SAFETY: a primary context's handle outlives a reset, and the out-parameter is valid.
    unsafe { cuCtxGetId(context.get(), &mut id) }.map(|()| id)
}

impl Drop for EnteredDevice {
    #[inline]
    fn drop(&mut self) {
        if self.was_pushed {
            // SAFETY: the out-parameter is optional.
            report(unsafe { cuCtxPopCurrent(NULL) });
        }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl std::hash::Hash for Device {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.ordinal.hash(state);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.0.ordinal).finish()
    }
}
