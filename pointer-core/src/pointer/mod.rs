//! `Pointer<T>`: a handle with its own window on shared memory.
//!
//! This folder builds JavaCPP's interface on a [block](crate::block), which is one allocation and
//! the record that all its pointers share. The files use these terms:
//!
//! - A *handle* is one pointer value, whatever its element type: a [`Handle`].
//! - The *window* is the elements from a handle's position to its limit.
//! - The *owner* is the handle that an allocation returns. A *view* is made from another handle,
//!   and refers to the same memory. A newtype over a pointer, such as a struct's, is called a view
//!   too.
//! - A non-owning pointer takes no part in the reference count, so closing it frees nothing.
//!   Pointers that were read from a field are of this kind.
//! - A *bare address* has no block. Its bounds are unknown, so it can be passed on but not read.
//! - A *trusted* view has no known bounds either, but may be read and written, because its maker
//!   promised in `unsafe` code that each access is valid. See [`PointerType::from_c`].
//! - A *guard* borrows the block for as long as the guard lives, and gives fast access to elements.

mod access;
pub(crate) mod allocate;
pub(crate) mod block_borrow;
mod casts;
pub(crate) mod destructor;
pub(crate) mod fields;
pub(crate) mod foreign;
pub(crate) mod guard;
pub(crate) mod handle;
pub(crate) mod lease;
mod lifetime;
pub(crate) mod mem;
pub(crate) mod members;
pub(crate) mod objects;
mod pointer_pointer;
pub(crate) mod shared;
pub(crate) mod strings;
pub(crate) mod view;

use std::marker::PhantomData;

use self::handle::{Handle, Role};
pub use self::lifetime::ReferenceCounter;
pub use self::pointer_pointer::PointerPointer;
pub use self::view::{PointerType, SealedPointerType};
use crate::base::element::{Bool, Boolean, CLong, Element, Void};
use crate::base::error::Result;
use crate::base::offset::Offset;

/// A handle to native memory, with its own address, position, limit and capacity.
///
/// ```text
///  allocation  ├───────────────────────────────────────────────┤  bounds every access
///  address           ▲
///  position          ├────────▲                                   where index 0 is
///  limit             ├──────────────────────▲                     where guards, fills, copies end
///  capacity          ├────────────────────────────────▲
/// ```
///
/// Clones and views share the memory. It is *released* by [`deallocate`](Self::deallocate), by
/// [`close`](Self::close) at the last reference, by a [scope](crate::PointerScope), or when the
/// last handle is dropped. After that every handle to it is null, and access is an error.
///
/// Single calls such as [`get`](Self::get) and [`put`](Self::put) are safe from any thread. For a
/// fast loop, take a [`read`](Self::read) or [`write`](Self::write) guard, which is a slice.
/// `Display` writes what Java's `toString` does.
///
/// ```
/// # use pointer_core::*;
/// let mut samples = FloatPointer::new(1024)?;
/// samples.set_position(4).put(0, 1.5)?;
/// assert_eq!(samples.read()?.iter().sum::<f32>(), 1.5);
///
/// let tail = samples.get_pointer(512)?;
/// samples.close();
/// assert!(tail.is_null() && tail.get(0).is_err());
/// # Result::<()>::Ok(())
/// ```
#[doc(alias = "toString")]
#[repr(transparent)]
pub struct Pointer<T = Void> {
    pub(crate) handle: Handle,
    element: PhantomData<fn(T) -> T>,
}

/// A pointer to bytes. They are unsigned, unlike Java's.
pub type BytePointer = Pointer<u8>;
/// A pointer to 16-bit integers.
pub type ShortPointer = Pointer<i16>;
/// A pointer to 32-bit integers.
pub type IntPointer = Pointer<i32>;
/// A pointer to 64-bit integers.
pub type LongPointer = Pointer<i64>;
/// A pointer to single-precision floats.
pub type FloatPointer = Pointer<f32>;
/// A pointer to double-precision floats.
pub type DoublePointer = Pointer<f64>;
/// A pointer to UTF-16 code units.
pub type CharPointer = Pointer<u16>;
/// A pointer to C++ `bool`s.
pub type BoolPointer = Pointer<Bool>;
/// A pointer to Java `boolean`s.
pub type BooleanPointer = Pointer<Boolean>;
/// A pointer to C `size_t`s.
pub type SizeTPointer = Pointer<usize>;
/// A pointer to C `long`s.
pub type CLongPointer = Pointer<CLong>;

impl<T: Element> Pointer<T> {
    pub(crate) const SIZE: usize = {
        assert!(size_of::<T>() > 0, "a pointer's element cannot have size 0");
        size_of::<T>()
    };

    #[inline]
    pub(crate) const fn from_handle(handle: Handle) -> Self {
        Self { handle, element: PhantomData }
    }

    /// A null pointer.
    pub const fn null() -> Self {
        Self::from_handle(Handle::bare(None, 0))
    }

    /// The size of one element in bytes. It is 1 for an untyped pointer.
    pub const fn sizeof(&self) -> usize {
        Self::SIZE
    }

    /// The address of element 0, whatever the position. It is 0 once the memory is released.
    #[inline]
    pub fn address(&self) -> usize {
        self.handle.live_address()
    }

    /// The address of the element at the position, which is what C is given. 0 for a null pointer.
    ///
    /// # Errors
    /// If the memory was released, or the position is outside the allocation.
    #[doc(alias = "getDirectBufferAddress")]
    #[inline]
    pub fn current_address(&self) -> Result<usize> {
        self.handle.current_address(Self::SIZE)
    }

    /// Whether the address is 0.
    #[doc(alias = "isNull")]
    #[inline]
    pub fn is_null(&self) -> bool {
        self.address() == 0
    }

    /// Sets this handle's address to 0. It frees nothing, and the handle can still release.
    #[doc(alias = "setNull")]
    pub fn set_null(&mut self) {
        self.handle.address = 0;
    }

    /// The element that index 0 means.
    #[inline]
    pub fn position(&self) -> usize {
        self.handle.position
    }

    /// Moves the position. It is checked on use; a negative one reads as `usize::MAX`.
    #[doc(alias = "position")]
    #[inline]
    pub fn set_position(&mut self, position: impl Offset) -> &mut Self {
        self.handle.position = usize::try_from(position.widen()).unwrap_or(usize::MAX);
        self
    }

    /// The element at which guards, fills and copies end. 0 stands for "unknown".
    #[inline]
    pub fn limit(&self) -> usize {
        self.handle.limit
    }

    /// Moves the limit. It is checked on use.
    #[doc(alias = "limit")]
    #[inline]
    pub fn set_limit(&mut self, limit: usize) -> &mut Self {
        self.handle.limit = limit;
        self
    }

    /// The number of elements that this handle claims to have. Accesses are checked against the
    /// allocation, and not against the capacity.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.handle.capacity
    }

    /// Sets the capacity and the limit. It reallocates nothing.
    #[doc(alias = "capacity")]
    #[inline]
    pub fn set_capacity(&mut self, capacity: usize) -> &mut Self {
        self.handle.capacity = capacity;
        self.set_limit(capacity)
    }

    /// Moves the address by `count` elements, and lowers limit and capacity to match.
    ///
    /// # Errors
    /// If the address would leave the allocation, or the pointer is null and `count` is not 0.
    #[doc(alias = "offsetAddress")]
    #[inline]
    pub fn offset_address(&mut self, count: impl Offset) -> Result<&mut Self> {
        let handle = &mut self.handle;
        (handle.address, handle.limit, handle.capacity) =
            handle.offset(count.widen(), Self::SIZE)?;
        Ok(self)
    }

    /// A view of the same memory whose address is `count` elements further on. It keeps the
    /// position. Errors are those of [`offset_address`](Self::offset_address).
    #[doc(alias = "getPointer")]
    #[inline]
    pub fn get_pointer(&self, count: impl Offset) -> Result<Self> {
        let (address, limit, capacity) = self.handle.offset(count.widen(), Self::SIZE)?;
        Ok(Self::from_handle(Handle { address, limit, capacity, ..self.handle.view() }))
    }

    /// The counterpart of Java's `ByteBuffer`: a handle with this pointer's position and limit,
    /// converted to bytes. It takes no part in the reference count, so closing it frees nothing. A
    /// null pointer gives a null buffer.
    ///
    /// A limit of 0 means one element.
    #[doc(alias = "asByteBuffer")]
    pub fn as_byte_buffer(&self) -> Result<BytePointer> {
        if self.is_null() {
            return Ok(Pointer::null());
        }
        let (block, window) = self.handle.window_or_one(Self::SIZE)?;
        let skipped = self.handle.address - block.base();
        let (position, limit) = (window.start - skipped, window.end - skipped);
        let role = Role::Buffer;
        Ok(Pointer::from_handle(Handle {
            position,
            limit,
            capacity: limit,
            role,
            ..self.handle.clone()
        }))
    }

    /// The counterpart of Java's typed buffers: like [`as_byte_buffer`](Self::as_byte_buffer), but
    /// if the elements are wider than a byte, the buffer starts at this pointer's position.
    #[doc(alias = "asBuffer")]
    pub fn as_buffer(&self) -> Result<Self> {
        let mut buffer = self.as_byte_buffer()?.handle;
        if Self::SIZE > 1 {
            let len = (buffer.limit - buffer.position) / Self::SIZE;
            buffer.address += buffer.position;
            (buffer.position, buffer.limit, buffer.capacity) = (0, len, len);
        }
        Ok(Self::from_handle(buffer))
    }

    /// Java's hash: the low 32 bits of the address. It changes at release, as equality does, which
    /// is why pointers do not implement `Hash`.
    #[doc(alias = "hashCode")]
    pub fn hash_code(&self) -> i32 {
        self.address() as i32
    }
}

impl<T> Clone for Pointer<T> {
    /// Another handle of the same kind. The reference count does not change.
    #[inline]
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), element: PhantomData }
    }
}

impl<T: Element> Default for Pointer<T> {
    /// A null pointer.
    fn default() -> Self {
        Self::null()
    }
}

impl<T: Element> PartialEq for Pointer<T> {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl<T: Element> Eq for Pointer<T> {}
