//! Semaphores shared with Vulkan, and the checks on `cudaExternalSemaphoreSignalNodeParams`.

#![allow(unsafe_code)]

use bytemuck::Zeroable;
use pointer_core::extend::{Access, BlockBorrow};
use pointer_core::{Address, Deallocator, Error, PointerPointer, PointerType, Result};

use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

// The runtime's structs are handed to the driver as they are.
const _: () = assert!(
    cudaExternalSemaphoreSignalParams::sizeof() == CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS::sizeof()
        && cudaExternalSemaphoreSignalNodeParams::sizeof()
            == CUDA_EXT_SEM_SIGNAL_NODE_PARAMS::sizeof()
);

/// Marks a handle as a live semaphore, and destroys it.
pub(super) struct Imported {
    pub(super) device: Device,
    pub(super) raw: RawHandle,
}

impl Deallocator for Imported {
    fn deallocate(self: Box<Self>) -> Result<()> {
        let Self { device, raw } = *self;
        // SAFETY: no graph holds the semaphore any more, and no signal is outstanding.
        let destroy = move || unsafe { cuDestroyExternalSemaphore(raw.get()) };
        device.when_idle(move || device.clean_up(destroy))
    }

    fn may_block(&self) -> bool {
        true
    }
}

/// A private, checked copy of a signal node's parameters, which holds its semaphores.
#[derive(Default)]
pub(super) struct Signals {
    handles: Vec<cudaExternalSemaphore_t>,
    addresses: Vec<Address>,
    values: Vec<cudaExternalSemaphoreSignalParams_raw>,
    borrows: Vec<BlockBorrow<'static>>,
}

impl Signals {
    pub(super) fn checked(
        params: &cudaExternalSemaphoreSignalNodeParams,
        device: Device,
    ) -> Result<Self> {
        let (count, mut signals) = (params.num_ext_sems()?, Self::default());
        let (semaphores, values) = (params.ext_sem_array()?, params.params_array()?);
        for at in 0..count {
            let place = |array| {
                move |error: Error| error.context(format!("{array}[{at}], with numExtSems {count}"))
            };
            signals.add_semaphore(&semaphores, at, device).map_err(place("extSemArray"))?;
            signals
                .values
                .push(values.get(at).and_then(checked_value).map_err(place("paramsArray"))?);
        }
        Ok(signals)
    }

    fn add_semaphore(
        &mut self,
        semaphores: &PointerPointer,
        at: u32,
        device: Device,
    ) -> Result<()> {
        let handle: cudaExternalSemaphore_t = semaphores.get_as(at)?;
        let not_imported = || invalid("this is not a semaphore that a Device imported");
        let borrow =
            BlockBorrow::new(&handle, 0, Access::Anchor).map_err(|error| match error.kind() {
                pointer_core::ErrorKind::Inaccessible => not_imported(),
                _ => error,
            })?;
        let imported = borrow.deallocator::<Imported>().ok_or_else(not_imported)?;
        if imported.device != device {
            return Err(invalid(format!(
                "the semaphore is of {:?}, and the graph of {device:?}",
                imported.device
            )));
        }
        self.addresses.push(Address(imported.raw.address()));
        self.borrows.push(borrow.again(Access::Anchor)?);
        self.handles.push(handle.clone());
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.handles.len()
    }

    /// The parameters for the driver, which point into `self`.
    pub(super) fn as_params(&self) -> <CUDA_EXT_SEM_SIGNAL_NODE_PARAMS as PointerType>::Element {
        let mut params = <CUDA_EXT_SEM_SIGNAL_NODE_PARAMS as PointerType>::Element::zeroed();
        params.extSemArray = Address(self.addresses.as_ptr().expose_provenance());
        params.paramsArray = Address(self.values.as_ptr().expose_provenance());
        params.numExtSems = self.len() as u32;
        params
    }

    /// Copies a node's parameters into new views, with these semaphores' handles in them.
    ///
    /// # Safety
    /// `params` points to two arrays of its count, which do not change during the call.
    #[track_caller]
    pub(super) unsafe fn copy_out(
        &self,
        params: <CUDA_EXT_SEM_SIGNAL_NODE_PARAMS as PointerType>::Element,
    ) -> Result<cudaExternalSemaphoreSignalNodeParams> {
        let count = params.numExtSems as usize;
        let (semaphores, values) =
            (PointerPointer::new(count)?, cudaExternalSemaphoreSignalParams::new(count)?);
        for at in 0..count {
            // SAFETY: the caller's promise.
            let (address, value) =
                unsafe { (element_at(params.extSemArray, at), element_at(params.paramsArray, at)) };
            let known = self.addresses.iter().position(|known| *known == address);
            match known.map(|known| &self.handles[known]).filter(|handle| !handle.is_null()) {
                Some(handle) => semaphores.put(at, handle)?,
                None => semaphores.put(at, &cudaExternalSemaphore_t::from_address(address.0))?,
            };
            values.put(at, value)?;
        }
        let mut copy = cudaExternalSemaphoreSignalNodeParams::try_default()?;
        copy.set_ext_sem_array(&semaphores)?
            .set_params_array(&values)?
            .set_num_ext_sems(params.numExtSems)?;
        Ok(copy)
    }
}

/// # Safety
/// `array` has an element number `at`.
unsafe fn element_at<T>(array: Address, at: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(array.0).add(at).read_unaligned() }
}

/// For the semaphores that can be imported here, only the value has a meaning.
fn checked_value(
    given: cudaExternalSemaphoreSignalParams_raw,
) -> Result<cudaExternalSemaphoreSignalParams_raw> {
    let mut plain = cudaExternalSemaphoreSignalParams_raw::zeroed();
    plain.params.fence.value = given.params.fence.value;
    let is_plain = bytemuck::bytes_of(&given.params) == bytemuck::bytes_of(&plain.params)
        && (given.flags, given.reserved) == (plain.flags, plain.reserved);
    is_plain
        .then_some(plain)
        .ok_or_else(|| invalid("all but params_fence_value must be 0 for a Vulkan semaphore"))
}
