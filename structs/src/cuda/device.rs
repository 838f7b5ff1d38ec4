//! A GPU and its primary context.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Mutex, OnceLock, PoisonError};

use pointer_core::backend::report;
use pointer_core::ffi::NULL;
use pointer_core::{MemoryKind, Result};

use super::cache::Cache;
use super::{Stream, in_flight};
use crate::checks::{invalid, text_from};
use crate::generated::cuda::*;
use crate::handle::RawHandle;

/// A GPU, with its primary context: the one that the runtime API, cudarc and PyTorch use too.
///
/// The context stays alive until the process ends, so memory may be freed at any time and on any
/// thread. Every safe call makes it current for itself, and leaves the thread's context as it was.
#[derive(Clone, Copy)]
pub struct Device(&'static Opened);

struct Opened {
    ordinal: u16,
    raw: CUdevice,
    context: RawHandle,
    cache: Cache,
    default_stream: OnceLock<Stream>,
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
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&device) = opened.get(&ordinal) {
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
        let (cache, default_stream) = (Cache::new(MemoryKind::Device(ordinal)), OnceLock::new());
        let device =
            Self(Box::leak(Box::new(Opened { ordinal, raw, context, cache, default_stream })));
        opened.insert(ordinal, device);
        Ok(device)
    }

    /// The devices that [`new`](Self::new) has been called for.
    pub(crate) fn opened() -> Vec<Self> {
        OPENED.lock().unwrap_or_else(PoisonError::into_inner).values().copied().collect()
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

    /// The legacy default stream, on which the blocking calls run.
    pub fn default_stream(&self) -> &'static Stream {
        self.0.default_stream.get_or_init(|| Stream::legacy(*self))
    }

    /// Waits for all work on the device, and ends the holds of the copies that it finished.
    pub fn synchronize(&self) -> Result<()> {
        let waited = self.wait_idle();
        in_flight::settle_all();
        waited
    }

    pub(super) fn wait_idle(&self) -> Result<()> {
        let _entered = self.enter()?;
        cuCtxSynchronize()
    }

    /// Makes the context current on this thread, as the generated driver functions need it to be.
    #[inline]
    pub fn enter(&self) -> Result<EnteredDevice> {
        // SAFETY: the out-parameter is valid.
        let was_pushed =
            RawHandle::created(|current| unsafe { cuCtxGetCurrent(current) })? != self.0.context;
        if was_pushed {
            // SAFETY: the context is never released.
            unsafe { cuCtxPushCurrent(self.0.context.get())? };
        }
        Ok(EnteredDevice { was_pushed, not_send: PhantomData })
    }

    pub(super) fn cache(&self) -> &'static Cache {
        &self.0.cache
    }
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
        self.0.ordinal == other.0.ordinal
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
