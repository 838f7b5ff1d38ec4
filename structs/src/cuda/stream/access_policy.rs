//! `cudaAccessPolicyWindow`: keeping a range of device memory in the L2 cache.

#![allow(unsafe_code)]

use bytemuck::Zeroable;
use pointer_core::{Address, Error, Pointer, Result};

use super::handle::Stream;
use crate::checks::{about, invalid};
use crate::cuda::context::device::Device;
use crate::cuda::memory::operand::Operand;
use crate::cuda::sys::*;

const BASE_ALIGN: usize = 16;

/// The window at the start of the attribute's union. The driver's window has the same layout as the
/// runtime's, which is the type used here.
fn window_in(value: &mut CUlaunchAttributeValue_raw) -> &mut cudaAccessPolicyWindow_raw {
    bytemuck::from_bytes_mut(&mut bytemuck::bytes_of_mut(value)[..cudaAccessPolicyWindow::sizeof()])
}

impl Stream {
    /// Applies `window` to the kernels that this stream is given from now on. A zeroed window ends
    /// the policy. Persisting accesses need [`Device::set_persisting_l2_bytes`] too.
    ///
    /// The memory under the window is not freed until the window is replaced or the stream dropped.
    ///
    /// # Errors
    /// If the ratio is not within 0 to 1, or a property is unknown. Also if the range is not live
    /// memory of this device, or does not start at a multiple of 16. The driver itself accepts most
    /// of these mistakes.
    #[doc(alias = "cuStreamSetAttribute", alias = "cudaStreamSetAttribute")]
    pub fn set_access_policy(&self, window: &cudaAccessPolicyWindow) -> Result<()> {
        let mut value = Zeroable::zeroed();
        let checked = window_in(&mut value);
        *checked = window.get(0)?;
        check_policy(checked, self.device())?;

        let base = window.base_ptr()?;
        let is_empty = checked.num_bytes == 0 && base.is_null();
        let target = (!is_empty).then(|| checked_base(&base, checked.num_bytes, self.device()));
        let target = target.transpose().map_err(about("base_ptr"))?;
        checked.base_ptr = Address(target.as_ref().map_or(0, |target| target.address));

        let kept = target
            .map(|target| Ok::<_, Error>((base.clone(), target.lasting_anchor()?)))
            .transpose()?;
        let (_entered, mut current) = (self.device().enter()?, self.policy_target());
        // SAFETY: the stream is live, and the value is a complete union with a checked window.
        unsafe {
            cuStreamSetAttribute(self.raw(), CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, &[value])?
        };
        let replaced = std::mem::replace(&mut *current, kept);
        drop(current);
        drop(replaced);
        Ok(())
    }

    /// The window that the driver has for this stream.
    #[doc(alias = "cuStreamGetAttribute", alias = "cudaStreamGetAttribute")]
    #[track_caller]
    pub fn access_policy(&self) -> Result<cudaAccessPolicyWindow> {
        let (_entered, mut value) = (self.device().enter()?, CUlaunchAttributeValue_raw::zeroed());
        // SAFETY: the stream is live, and the out-parameter is a complete union.
        unsafe {
            cuStreamGetAttribute(self.raw(), CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, &mut value)?
        };
        let (read, mut window) = (*window_in(&mut value), cudaAccessPolicyWindow::try_default()?);
        window.put(0, read)?;
        let base = self.policy_target().as_ref().map(|(base, _)| base.clone());
        if let Some(base) = base.filter(|base| base.address() == read.base_ptr.0) {
            window.set_base_ptr(&base)?;
        }
        Ok(window)
    }
}

fn check_policy(window: &cudaAccessPolicyWindow_raw, device: Device) -> Result<()> {
    let &cudaAccessPolicyWindow_raw {
        num_bytes,
        hitRatio: ratio,
        hitProp: hit,
        missProp: miss,
        ..
    } = window;
    let largest = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE)?;
    Err(invalid(if !(0.0..=1.0).contains(&ratio) {
        format!("hitRatio is {ratio}, and must be within 0 to 1")
    } else if hit.name().is_none() {
        format!("hitProp is {hit:?}, which is no access property")
    } else if miss != cudaAccessPropertyNormal && miss != cudaAccessPropertyStreaming {
        format!("missProp is {miss:?}, and must be normal or streaming")
    } else if num_bytes > largest as usize {
        format!("num_bytes is {num_bytes}, and the device's largest window is {largest}")
    } else {
        return Ok(());
    }))
}

fn checked_base(base: &Pointer, bytes: usize, device: Device) -> Result<Operand<'_>> {
    let target = Operand::new(base, bytes, false)?.on(device)?;
    match target.address % BASE_ALIGN {
        0 => Ok(target),
        _ => Err(invalid(format!("{:#x} is not a multiple of {BASE_ALIGN}", target.address))),
    }
}

impl Device {
    /// The part of the L2 cache that is set aside for persisting accesses.
    pub fn persisting_l2_bytes(&self) -> Result<usize> {
        let (_entered, mut bytes) = (self.enter()?, 0);
        cuCtxGetLimit(&mut bytes, CU_LIMIT_PERSISTING_L2_CACHE_SIZE)?;
        Ok(bytes)
    }

    /// Changes [`persisting_l2_bytes`](Self::persisting_l2_bytes), which the driver rounds up.
    /// Other work is slower while that part is large, so restore the old size afterwards.
    pub fn set_persisting_l2_bytes(&self, bytes: usize) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: this limit changes only speed, and the driver checks its range.
        unsafe { cuCtxSetLimit(CU_LIMIT_PERSISTING_L2_CACHE_SIZE, bytes) }
    }
}
