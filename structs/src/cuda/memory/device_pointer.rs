//! A pointer to device memory.

use std::fmt;

use pointer_core::extend::{Mutable, Place, SealedPointerType, describe};
use pointer_core::{Budget, Element, Offset, Pointer, PointerType, Result};

use super::operand::Operand;
use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::sys::CUdeviceptr;

/// A [`Pointer`] to device memory: the same window, reference count, scopes and budgets, and no
/// access from the host but copies.
///
/// The methods here wait for their work. [`Stream`](crate::cuda::Stream) has the asynchronous ones.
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

impl<T: Element> Mutable for DevicePointer<T> {
    type Element = T;

    #[inline]
    fn place(&mut self) -> Place<'_, T> {
        Place::Pointer(&self.0)
    }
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
        Operand::new(self, 0, false)?.device().ok_or_else(|| invalid("this is not device memory"))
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
