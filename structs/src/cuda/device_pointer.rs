//! A pointer to device memory.

#![allow(unsafe_code)]

use std::fmt;

use pointer_core::__internal::{SealedPointerType, describe};
use pointer_core::{Budget, Element, Error, ErrorKind, Offset, Pointer, PointerType, Result};

use super::stream::Operand;
use super::{Device, Stream};
use crate::checks::invalid;
use crate::generated::cuda::CUdeviceptr;

/// A [`Pointer`] to device memory: the same window, reference count, scopes and budgets, and no
/// access from the host but copies.
///
/// The methods here block. [`Stream`] has the asynchronous ones.
///
/// ```no_run
/// # use pointer_core::*;
/// # use pointer_structs::cuda::*;
/// let device = Device::new(0)?;
/// Budget::root().set_limit_for(device.memory_kind(), Some(1 << 30));
///
/// let values = DevicePointer::from_slice(&[1, 2, 3, 4], &device)?;
/// assert_eq!(values.get_pointer(2)?.to_vec()?, [3, 4]);
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct DevicePointer<T>(Pointer<T>);

impl<T: Element> SealedPointerType for DevicePointer<T> {
    const ON_DEVICE: bool = true;
}

impl<T: Element> PointerType for DevicePointer<T> {
    type Element = T;

    /// Reading or writing through the result is an error.
    #[inline]
    fn as_pointer(&self) -> &Pointer<T> {
        &self.0
    }

    #[inline]
    fn from_pointer(pointer: Pointer<T>) -> Self {
        Self(pointer)
    }
}

/// Methods of `Pointer` that touch no element.
macro_rules! forward {
    ($(fn $name:ident(&$($mutable:ident)? $(, $argument:ident: $type:ty)*) $(-> $returned:ty)?;)*) => {$(
        #[doc = concat!("See [`Pointer::", stringify!($name), "`].")]
        #[inline]
        pub fn $name(&$($mutable)? self $(, $argument: $type)*) $(-> $returned)? {
            self.0.$name($($argument),*)
        }
    )*};
}

macro_rules! forward_chaining {
    ($(fn $name:ident($argument:ident: $type:ty);)*) => {$(
        #[doc = concat!("See [`Pointer::", stringify!($name), "`].")]
        #[inline]
        pub fn $name(&mut self, $argument: $type) -> &mut Self {
            self.0.$name($argument);
            self
        }
    )*};
}

impl<T: Element> DevicePointer<T> {
    forward! {
        fn address(&) -> usize;
        fn position(&) -> usize;
        fn limit(&) -> usize;
        fn capacity(&) -> usize;
        fn sizeof(&) -> usize;
        fn is_null(&) -> bool;
        fn set_null(&mut);
        fn reference_count(&) -> i32;
        fn release_reference(&) -> bool;
        fn close(&);
        fn deallocate(&mut);
        fn try_deallocate(&mut) -> Result<()>;
        fn move_to(&, budget: &Budget) -> Result<()>;
    }

    forward_chaining! {
        fn set_position(position: impl Offset);
        fn set_limit(limit: usize);
        fn set_capacity(capacity: usize);
    }

    /// A null pointer.
    pub const fn null() -> Self {
        Self(Pointer::null())
    }

    /// See [`Pointer::retain_reference`].
    pub fn retain_reference(&self) -> &Self {
        self.0.retain_reference();
        self
    }

    /// See [`Pointer::get_pointer`].
    #[inline]
    pub fn get_pointer(&self, count: impl Offset) -> Result<Self> {
        self.0.get_pointer(count).map(Self)
    }

    /// See [`Pointer::get_pointer_as`].
    pub fn get_pointer_as<U: Element>(&self, count: impl Offset) -> Result<DevicePointer<U>> {
        self.0.get_pointer_as(count)
    }

    /// The address of the element at the position, as the driver API and cudarc take it.
    pub fn as_raw(&self) -> Result<CUdeviceptr> {
        Ok(self.0.current_address()? as CUdeviceptr)
    }

    /// The device that has the memory.
    pub fn device(&self) -> Result<Device> {
        let operand = Operand::new(self, 0, false)?;
        let allocation = operand.allocation().filter(|_| operand.is_on_device());
        allocation
            .map(|allocation| allocation.device())
            .ok_or_else(|| invalid("this is not device memory"))
    }

    /// Allocates a copy of `values`, as [`new`](Self::new) does.
    #[track_caller]
    pub fn from_slice(values: &[T], device: &Device) -> Result<Self> {
        let pointer = Self::new(values.len(), device)?;
        pointer.put_slice(values)?;
        Ok(pointer)
    }

    /// Writes `values` from the position on.
    pub fn put_slice(&self, values: &[T]) -> Result<&Self> {
        let (host, bytes) = (values.as_ptr().expose_provenance(), size_of_val(values));
        // SAFETY: the slice is borrowed until the copy is done.
        self.with_slice(bytes, true, |stream, own| unsafe { stream.copy_bytes(own, host, bytes) })
    }

    /// Fills `values` with the elements from the position on.
    pub fn get_slice(&self, values: &mut [T]) -> Result<&Self> {
        let (host, bytes) = (values.as_mut_ptr().expose_provenance(), size_of_val(values));
        // SAFETY: the slice is borrowed until the copy is done, and any bytes are elements.
        self.with_slice(bytes, false, |stream, own| unsafe { stream.copy_bytes(host, own, bytes) })
    }

    /// A copy of the elements from the position to the limit.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // Unlike a copy, this takes a limit of 0 for no element, as `Pointer::to_vec` does.
        let (position, limit) = (self.position(), self.limit());
        let past = || invalid(format!("the position, {position}, is past the limit, {limit}"));
        let len = limit.checked_sub(position).ok_or_else(past)?;
        Operand::new(self, len.saturating_mul(self.sizeof()), false)?;
        let no_memory = |()| {
            Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {len} elements"))
        };
        let mut values = bytemuck::try_zeroed_vec(len).map_err(no_memory)?;
        self.get_slice(&mut values)?;
        Ok(values)
    }

    /// [`Stream::copy`] from `source` to this, waited for.
    pub fn copy_from(&self, source: &impl PointerType<Element = T>) -> Result<&Self> {
        self.blocking(|stream| stream.copy(self, source))
    }

    /// [`Stream::copy`] from this to `target`, waited for.
    pub fn copy_to(&self, target: &impl PointerType<Element = T>) -> Result<&Self> {
        self.blocking(|stream| stream.copy(target, self))
    }

    /// [`Stream::fill`], waited for.
    pub fn fill(&self, byte: u8) -> Result<&Self> {
        self.blocking(|stream| stream.fill(self, byte))
    }

    /// [`fill`](Self::fill) with 0.
    pub fn zero(&self) -> Result<&Self> {
        self.fill(0)
    }

    fn blocking(&self, enqueue: impl FnOnce(&Stream) -> Result<()>) -> Result<&Self> {
        let stream = self.device()?.default_stream();
        enqueue(stream)?;
        stream.synchronize().map(|()| self)
    }

    fn with_slice(
        &self,
        bytes: usize,
        writes: bool,
        copy: impl FnOnce(&Stream, usize) -> Result<()>,
    ) -> Result<&Self> {
        let (stream, own) = (self.device()?.default_stream(), Operand::new(self, bytes, writes)?);
        let address = own.address;
        // The context stays current for the wait, so that only the work itself can fail it.
        let _entered = stream.device().enter()?;
        stream.enqueue(&mut [own], || copy(stream, address))?;
        stream.queue().finish().map(|()| self)
    }
}

impl<T: Element> Default for DevicePointer<T> {
    fn default() -> Self {
        Self::null()
    }
}

impl<T: Element> PartialEq for DevicePointer<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Element> Eq for DevicePointer<T> {}

impl<T: Element> fmt::Debug for DevicePointer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe(&self.0, format_args!("{:?}", Self::class()), f)
    }
}

impl<T: Element> fmt::Display for DevicePointer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
