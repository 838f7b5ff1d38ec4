//! Memory that something else allocated: C's, a `Vec`'s, a driver's.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::allocate::bytes_of;
use super::handle::{Handle, Role};
use super::objects::{adopt_object, pay_for};
use super::{Pointer, PointerType};
use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};
use crate::block::Block;
use crate::block::deallocator::{CustomDeallocator, Deallocator, Disposer, NativeDeallocator};
use crate::budget::Reservation;
use crate::budget::admission::physical::{self, unwritten};
use crate::budget::admission::request::Payer;
use crate::heap::stop_charging;
use crate::os::heap;
use crate::scope;

impl<T: Element> Pointer<T> {
    /// An address of unknown extent, such as an opaque handle or a C function's result. It can be
    /// passed on, but not read or written until [`assume_capacity`](Self::assume_capacity).
    pub const fn from_address(address: usize) -> Self {
        Self::from_handle(Handle::bare(None, address))
    }

    /// [`from_address`](Self::from_address) for a raw pointer.
    pub fn from_ptr<U>(pointer: *const U) -> Self {
        Self::from_address(pointer.expose_provenance())
    }

    /// [`current_address`](Self::current_address) as a raw pointer. It keeps nothing alive.
    pub fn as_ptr(&self) -> Result<*mut T> {
        self.current_address().map(std::ptr::with_exposed_provenance_mut)
    }

    /// Java's `capacity(n)` on a pointer from C: makes `len` elements at the address accessible.
    /// They are not counted and never freed. If the bounds are known already, those stay in force.
    ///
    /// # Safety
    /// The elements are initialised, and stay valid for as long as this handle or one made from it
    /// is used. They are writable if any such handle writes to them. During an access through such
    /// a handle, no other pointer wraps them and no other code uses them.
    pub unsafe fn assume_capacity(&mut self, len: usize) -> Result<&mut Self> {
        if self.handle.block.is_none() {
            // SAFETY: the caller promises that the `len` elements are initialised, and are valid
            // and used by nothing else during each access.
            let block = unsafe {
                Block::foreign(self.base()?, bytes_of::<T>(len)? as usize, true, None, None)
            };
            self.handle.block = Some(block?);
        }
        Ok(self.set_capacity(len))
    }

    /// Takes over foreign memory: `capacity` elements at the address become an accounted allocation
    /// in the current budget and scope, which `deallocator` frees. To take over an opaque handle,
    /// leave the capacity at 0.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let mut text = BytePointer::from_ptr(unsafe { libc::strdup(c"abc".as_ptr()) });
    /// text.set_capacity(4);
    /// let address = text.as_ptr()?.cast();
    /// // SAFETY: `strdup` gave these 4 bytes to us alone, to be freed with `free`.
    /// let text = unsafe { text.with_deallocator(NativeDeallocator::new(libc::free, address))? };
    /// assert_eq!(text.get(2)?, b'c');
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Safety
    /// The elements are initialised, and valid for reads and writes until `deallocator` runs.
    /// Until then they are used only through the result and handles made from it.
    ///
    /// # Errors
    /// If a limit refuses, `deallocator` runs, as in Java. It does not run if the pointer is null,
    /// has an owner already, or claims more than its known bounds.
    #[doc(alias = "withDeallocator", alias = "deallocator")]
    #[track_caller]
    pub unsafe fn with_deallocator(self, deallocator: impl Deallocator) -> Result<Self> {
        let (base, bytes) = (self.base()?, bytes_of::<T>(self.capacity())?);
        if let Some(block) = &self.handle.block {
            if self.handle.counted().is_some() || block.state().is_off_host() {
                return Err(Error::invalid("the memory has an owner already"));
            }
            self.handle.moved_address(bytes.into())?;
        }
        let is_trusted = self.handle.block.as_ref().is_some_and(Block::is_unbounded);
        if is_trusted && bytes == 0 {
            let deallocator = Box::new(deallocator);
            // SAFETY: the view's maker promised that each access is valid.
            let owner = unsafe { adopt_object(base, None, 0, deallocator, Self::class) }?;
            let (block, role) = (owner.handle.block, Role::Owner);
            return Ok(Self::from_handle(Handle { block, role, ..self.handle }));
        }
        // SAFETY: `adopt` requires what this function does, for `capacity` elements at the address.
        let mut owner: Self =
            unsafe { adopt(base, self.capacity(), bytes, 0, Box::new(deallocator)) }?;
        owner.handle.block.iter().filter(|_| is_trusted).for_each(Block::trust_fields);
        (owner.handle.position, owner.handle.limit) = (self.position(), self.limit());
        Ok(owner)
    }

    /// [`with_deallocator`](Self::with_deallocator) for a C destructor that takes the address.
    ///
    /// # Safety
    /// As for `with_deallocator`, and as for [`NativeDeallocator::new`] with this address.
    #[track_caller]
    pub unsafe fn with_destructor(
        self,
        destructor: unsafe extern "C" fn(*mut std::ffi::c_void),
    ) -> Result<Self> {
        let owner = self.base()?.as_ptr().cast();
        // SAFETY: the caller promises what both `with_deallocator` and `NativeDeallocator::new`
        // require.
        unsafe { self.with_deallocator(NativeDeallocator::new(destructor, owner)) }
    }

    /// Takes over a `Vec` or a boxed slice without a copy. Its whole capacity is charged to the
    /// pointer, and no longer counts in the Rust heap.
    ///
    /// # Errors
    /// If a limit refuses. The values are then dropped.
    #[track_caller]
    pub fn from_vec(values: impl Into<Vec<T>>) -> Result<Self> {
        let mut values = stop_charging(values.into());
        let (len, charged) = (values.len(), bytes_of::<T>(values.capacity())?);
        let base = NonNull::new(values.as_mut_ptr().cast()).unwrap_or(NonNull::dangling());
        // A vector of zeros can have pages that were never written. The kernel does not count those
        // yet, so the physical limit must.
        let bytes = size_of_val(&values[..]);
        let unwritten = physical::still_to_write(base, bytes);
        let free = CustomDeallocator::new(move || {
            unwritten::forget(NonNull::from(&mut values[..]).cast(), bytes);
            drop(values);
        });
        // SAFETY: moving a `Vec` leaves its buffer in place, and only the deallocator has it now.
        unsafe { adopt(base, len, charged, unwritten, Box::new(free)) }
    }

    fn base(&self) -> Result<NonNull<u8>> {
        NonNull::new(std::ptr::with_exposed_provenance_mut(self.address()))
            .ok_or_else(|| Error::new(ErrorKind::NullPointer, "the pointer is null"))
    }
}

/// Java's `Pointer.free` for memory that C allocated with `malloc`, such as the result of `strdup`. A
/// null pointer is ignored. Handles that know the memory's bounds become null.
///
/// ```
/// # use pointer_core::*;
/// // SAFETY: `strdup` gives a string from `malloc`, which nothing else uses.
/// unsafe {
///     let mut text = BytePointer::from_ptr(libc::strdup(c"abc".as_ptr()));
///     assert_eq!(text.assume_string()?.get_string()?, "abc");
///     free_foreign(&text)?;
///     assert!(text.is_null());
/// }
/// # Result::<()>::Ok(())
/// ```
///
/// # Safety
/// The pointer's position is at the start of an allocation of the process's `malloc`, which is not in use
/// and is not used again.
///
/// # Errors
/// If natptr would free the memory itself, which `close` or [`free`](crate::free) has it do.
#[doc(alias = "free")]
pub unsafe fn free_foreign(pointer: &impl PointerType) -> Result<()> {
    let pointer = pointer.as_pointer();
    let Some(memory) = NonNull::new(pointer.as_ptr()?.cast()) else { return Ok(()) };
    pointer.handle.block.iter().try_for_each(Block::release_unowned)?;
    // SAFETY: the caller gives up memory from `malloc`.
    unsafe { heap::free_for_c(memory) };
    Ok(())
}

/// Makes the owner of host memory that exists already, and charges `charged` bytes for it. On
/// failure `deallocator` has run.
///
/// Up to `unwritten` bytes were never written, and so are not resident yet. If that is not 0, the
/// memory goes on the list of unwritten blocks, and `deallocator` must call [`unwritten::forget`].
///
/// # Safety
/// As for [`Pointer::with_deallocator`], for `len` elements at `base`.
#[track_caller]
pub(crate) unsafe fn adopt<P: PointerType>(
    base: NonNull<u8>,
    len: usize,
    charged: u64,
    unwritten: u64,
    deallocator: Box<dyn Disposer>,
) -> Result<P> {
    let charged = Block::cost(charged, Payer::Current.counts_overhead());
    let (paid, deallocator) = pay_for(deallocator, charged, unwritten, || {
        if unwritten > 0 {
            // SAFETY: the caller hands these elements over.
            unsafe { unwritten::add(base, len * size_of::<P::Element>()) };
        }
    })?;
    // SAFETY: the caller promises what `with_deallocator` requires of the `len` elements, which
    // exist, so their size cannot overflow.
    unsafe { adopt_charged(base, len, paid, deallocator) }
}

/// Makes the owner of `len` elements that `charge` pays for. On failure `disposer` has run.
///
/// # Safety
/// The size of `len` elements does not overflow. Unless `P` is a device pointer, the elements also
/// meet the requirements of [`Pointer::with_deallocator`].
#[inline(always)]
pub unsafe fn adopt_charged<P: PointerType>(
    base: NonNull<u8>,
    len: usize,
    charge: Reservation,
    disposer: Box<dyn Disposer>,
) -> Result<P> {
    let bytes = len * Pointer::<P::Element>::SIZE;
    // SAFETY: for host memory, the caller promises that the bytes are initialised, valid and used
    // only through the result until `disposer` runs. The host never accesses device memory.
    let block =
        unsafe { Block::foreign(base, bytes, !P::ON_DEVICE, Some(charge), Some(disposer)) }?;
    let block = scope::join(block, P::class)?;
    Ok(P::from_pointer(Pointer::from_handle(Handle::owner(block, len))))
}
