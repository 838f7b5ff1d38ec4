//! What keeps an argument valid during a call into C.

use std::ffi::{CString, c_void};

use crate::base::element::{Address, Element};
use crate::base::error::Result;
use crate::block::Block;
use crate::block::borrow::Borrowed;
use crate::block::light_anchors::CallAnchor;
use crate::block::state::Access;
use crate::pointer::destructor::{owns_opaque_object, release_without_destructor};
use crate::pointer::handle::Handle;
use crate::pointer::{Pointer, PointerType};

/// Keeps an argument valid until it is dropped.
pub trait Prepared {
    /// The address that C is given. It may point into this value, which therefore must not move
    /// until the call returns.
    fn address(&mut self) -> *mut c_void;

    /// Makes the pointers that C stores in the argument trusted.
    #[inline]
    fn trust(&mut self) {}

    /// Notes that C has freed the argument, so that its owner does not free it again.
    #[inline]
    fn note_freed(&mut self) {}
}

impl Prepared for *mut c_void {
    #[inline]
    fn address(&mut self) -> *mut c_void {
        *self
    }
}

impl Prepared for CString {
    fn address(&mut self) -> *mut c_void {
        self.as_ptr().cast_mut().cast()
    }
}

/// A prepared pointer. It anchors the memory, and does not exclude other accesses as a guard would:
/// one buffer may be passed twice in a call, and a callback may use the buffer meanwhile.
pub(super) struct Anchored<'a> {
    handle: &'a Handle,
    address: usize,
    _anchor: Option<CallAnchor<'a>>,
}

impl<'a> Anchored<'a> {
    /// Checks that `least` bytes lie at the position, and that `needs` is allowed at this moment.
    #[inline(always)]
    pub(super) fn new<T: Element>(
        pointer: &'a Pointer<T>,
        least: usize,
        needs: Access,
    ) -> Result<Self> {
        let locate = |least| pointer.handle.locate(pointer.sizeof(), 0, least);
        // The owner of an object from C can have a block of no bytes, even though the header
        // declares the struct's members and so `least` is not 0. cuBLASLt's descriptors are an
        // example. Such an owner passes without the check of its size.
        let is_opaque = || least > 0 && owns_opaque_object(&pointer.handle);
        if let Some((block, start)) = locate(least).or_else(|| locate(0).filter(|_| is_opaque())) {
            return Ok(Self {
                handle: &pointer.handle,
                address: block.base() + start,
                _anchor: Some(block.anchor_for_call(needs)?),
            });
        }
        Ok(Self {
            handle: &pointer.handle,
            address: unanchored_address(&pointer.handle, pointer.sizeof(), least)?,
            _anchor: None,
        })
    }

    #[inline]
    pub(super) fn table<T: Element>(table: &'a Pointer<T>) -> Result<Self> {
        Self::new(table, size_of::<Address>() * table.limit().min(1), Access::Write)
    }
}

/// The address for a pointer that could not be anchored. A null pointer and a bare address pass as
/// they are. Any other pointer is released or out of bounds, and gives that error.
#[inline(never)]
fn unanchored_address(handle: &Handle, size: usize, least: usize) -> Result<usize> {
    let address = handle.current_address(size)?;
    if address != 0 && handle.block.is_some() {
        handle.byte_range(size, 0, least)?;
    }
    Ok(address)
}

impl Prepared for Anchored<'_> {
    #[inline]
    fn address(&mut self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    #[inline]
    fn trust(&mut self) {
        self.handle.block.iter().for_each(Block::trust_fields);
    }

    fn note_freed(&mut self) {
        release_without_destructor(self.handle);
    }
}

/// `&mut handle`, prepared for a `T**`. C is given the address of `cell`, which starts out with the
/// handle's address. If C changes `cell`, dropping this value points the handle to the new address.
pub(super) struct Replaced<'a, P: PointerType> {
    handle: &'a mut P,
    before: usize,
    cell: usize,
    is_trusted: bool,
    _anchor: Option<Borrowed<Block>>,
}

impl<'a, P: PointerType> Replaced<'a, P> {
    #[inline]
    pub(super) fn new(handle: &'a mut P) -> Result<Self> {
        let (before, _anchor) = match handle.as_pointer() {
            pointer if pointer.is_null() => (0, None),
            pointer => {
                // An open guard is no conflict, since C may do no more than overwrite the address.
                let anchor = |block| Borrowed::new(block, Access::Anchor, Access::Anchor);
                (pointer.current_address()?, pointer.handle.block.clone().map(anchor).transpose()?)
            }
        };
        Ok(Self { handle, before, cell: before, is_trusted: false, _anchor })
    }
}

impl<P: PointerType> Prepared for Replaced<'_, P> {
    fn address(&mut self) -> *mut c_void {
        (&raw mut self.cell).cast()
    }

    fn trust(&mut self) {
        self.is_trusted = !P::ON_DEVICE;
    }

    fn note_freed(&mut self) {
        release_without_destructor(&self.handle.as_pointer().handle);
    }
}

impl<P: PointerType> Drop for Replaced<'_, P> {
    fn drop(&mut self) {
        if self.cell == self.before {
            return;
        }
        // C has probably freed or moved the old object, so its destructor must not run. If C has
        // not, the object leaks, which is better than a second free.
        self.note_freed();
        // If the new address lies in the old block, C has advanced the pointer, and the block's
        // bounds still apply.
        let is_inside =
            |block: &Block| self.before != 0 && !block.is_unbounded() && block.reaches(self.cell);
        let new = match self.handle.as_pointer().handle.block.clone().filter(is_inside) {
            None if self.is_trusted => {
                Handle::trusted(self.cell).unwrap_or(Handle::bare(None, self.cell))
            }
            block => Handle::bare(block, self.cell),
        };
        *self.handle = P::from_pointer(Pointer::from_handle(new));
    }
}

/// One of two kinds of prepared argument.
pub(super) enum Either<A, B> {
    First(A),
    Second(B),
}

macro_rules! to_either {
    ($($method:ident $(-> $returned:ty)?;)*) => {$(
        #[inline(always)]
        fn $method(&mut self) $(-> $returned)? {
            match self {
                Self::First(prepared) => prepared.$method(),
                Self::Second(prepared) => prepared.$method(),
            }
        }
    )*};
}

impl<A: Prepared, B: Prepared> Prepared for Either<A, B> {
    to_either! { address -> *mut c_void; trust; note_freed; }
}
