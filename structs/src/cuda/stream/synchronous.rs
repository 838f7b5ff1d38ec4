//! The copies and fills that wait until they are done.

#![allow(unsafe_code)]

use std::sync::Arc;

use pointer_core::{Element, Error, ErrorKind, PointerType, Result};

use super::enqueue::{check_not_nested, in_order};
use super::transfer::Transfer;
use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::memory::device_pointer::DevicePointer;
use crate::cuda::memory::operand::Operand;
use crate::cuda::ordering::in_flight;
use crate::cuda::ordering::queue::Queue;
use crate::cuda::ordering::users::Extent;

/// Runs a transfer on the default stream, and waits for it.
///
/// # Safety
/// Any memory of the transfer that is not among `operands` stays valid until this returns.
pub(super) unsafe fn run(
    device: Device,
    transfer: Transfer,
    operands: &mut [Operand<'_>],
) -> Result<()> {
    if !operands.is_empty() {
        check_not_nested()?;
    }
    // The context stays current until the wait is over, so that the wait can fail only if the work
    // does.
    let (_entered, legacy) = (device.enter()?, device.default_stream().queue());
    // While a stream that waits for the default stream is captured, work on the default stream
    // would ruin the capture. A temporary stream then takes its place.
    let queue = if legacy.is_capturing()? { &Arc::new(Queue::new(device)?) } else { legacy };
    // All threads share the default stream, and making it wait for other streams would delay them
    // all. So this thread waits for the conflicting work itself, on the host.
    for operand in &*operands {
        let conflicts = match (&operand.flight, operand.allocation()) {
            (Some(flight), _) => flight.conflicts(queue, operand.writes),
            (None, Some(allocation)) => allocation.users.lock().conflicts(queue, operand.writes)?,
            (None, None) => Vec::new(),
        };
        conflicts.iter().for_each(|work| _ = work.wait());
    }
    // SAFETY: the context is current. `in_order` keeps the operands' memory valid, and the caller
    // keeps the rest.
    let give_work = || unsafe { transfer.give_to(queue) };
    match operands {
        [] => give_work()?,
        _ => in_order(queue, operands, Extent::ThisCall, give_work)?,
    }
    let finished = queue.finish();
    in_flight::settle_all();
    finished
}

impl<T: Element> DevicePointer<T> {
    /// Writes `values` from the position on.
    pub fn put_slice(&self, values: &[T]) -> Result<&Self> {
        let (source, bytes) = (values.as_ptr().expose_provenance(), size_of_val(values));
        let (device, own) = (self.device()?, Operand::new(self, bytes, true)?);
        let copy = Transfer::Copy { target: own.address, source, bytes };
        // SAFETY: the slice is borrowed until the copy is done.
        unsafe { run(device, copy, &mut [own]) }.map(|()| self)
    }

    /// Fills `values` with the elements from the position on.
    pub fn get_slice(&self, values: &mut [T]) -> Result<&Self> {
        let (target, bytes) = (values.as_mut_ptr().expose_provenance(), size_of_val(values));
        let (device, own) = (self.device()?, Operand::new(self, bytes, false)?);
        let copy = Transfer::Copy { target, source: own.address, bytes };
        // SAFETY: the slice is borrowed until the copy is done, and any bytes are elements.
        unsafe { run(device, copy, &mut [own]) }.map(|()| self)
    }

    /// A copy of the elements from the position to the limit.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // A copy takes a limit of 0 for one element. Here it means none, as in `Pointer::to_vec`.
        let (position, limit) = (self.position(), self.limit());
        let past = || invalid(format!("the position, {position}, is past the limit, {limit}"));
        let len = limit.checked_sub(position).ok_or_else(past)?;
        Operand::new(self, len.saturating_mul(self.sizeof()), false)?;
        let no_memory = |()| {
            Error::new(ErrorKind::OutOfMemory, format!("the host has no memory for {len} elements"))
        };
        let mut values = bytemuck::try_zeroed_vec(len).map_err(no_memory)?;
        self.get_slice(&mut values)?;
        Ok(values)
    }

    /// [`Stream::copy`](crate::cuda::Stream::copy) from `source` to this, waited for.
    pub fn copy_from(&self, source: &impl PointerType<Element = T>) -> Result<&Self> {
        self.waited_for(|device| Transfer::copy(self, source, device))
    }

    /// [`Stream::copy`](crate::cuda::Stream::copy) from this to `target`, waited for.
    pub fn copy_to(&self, target: &impl PointerType<Element = T>) -> Result<&Self> {
        self.waited_for(|device| Transfer::copy(target, self, device))
    }

    /// [`Stream::fill`](crate::cuda::Stream::fill), waited for.
    pub fn fill(&self, byte: u8) -> Result<&Self> {
        self.waited_for(|device| Transfer::fill(self, byte, device))
    }

    /// [`fill`](Self::fill) with 0.
    pub fn zero(&self) -> Result<&Self> {
        self.fill(0)
    }

    fn waited_for<'a, const N: usize>(
        &self,
        check: impl FnOnce(Device) -> Result<(Transfer, [Operand<'a>; N])>,
    ) -> Result<&Self> {
        let device = self.device()?;
        let (transfer, mut operands) = check(device)?;
        // SAFETY: the operands cover all ranges.
        unsafe { run(device, transfer, &mut operands) }.map(|()| self)
    }
}
