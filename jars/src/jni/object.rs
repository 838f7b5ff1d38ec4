//! What a `jobject` points to, and the values that cross beside it.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use pointer_core::Pointer;

pub(crate) type Free = unsafe extern "C" fn(usize);

/// A pointer, a buffer, an array, a string, an enum or an exception. The ID of a field is its
/// offset here.
#[derive(Debug)]
#[repr(C)]
pub struct Object {
    /// For a pointer, this is the address at its position. For an array or a string, it is that of
    /// the elements.
    pub(crate) address: usize,
    /// Always 0. JNI code would scale it by the parameter's class, and not by the object's.
    pub(crate) position: i64,
    pub(crate) limit: i64,
    pub(crate) capacity: i64,
    /// An enum's value, or the token that a constructor was given.
    pub(crate) value: i64,
    /// What `Pointer.init` was given: `free(owner)` frees the C++ object.
    pub(crate) owner: usize,
    pub(crate) free: Option<Free>,
    /// The pointer that the object was made from.
    pub(crate) source: Option<NonNull<Pointer>>,
    /// The number of local references, if an `Env` made the object. Otherwise 0.
    pub(crate) references: u32,
    /// The size of an element, if the object owns its elements. Otherwise 0.
    pub(crate) element_size: u32,
}

impl Object {
    pub(crate) const EMPTY: Self = Self {
        address: 0,
        position: 0,
        limit: 0,
        capacity: 0,
        value: 0,
        owner: 0,
        free: None,
        source: None,
        references: 0,
        element_size: 0,
    };

    /// An array or a string that borrows `len` elements.
    #[inline(always)]
    pub(crate) fn borrowing<T>(start: *const T, len: usize) -> Self {
        Self { address: start.expose_provenance(), limit: len as i64, ..Self::EMPTY }
    }

    /// An array of `len` zeros. `None` if there is no memory for it.
    pub(crate) fn zeros<T>(len: usize) -> Option<Self> {
        if len == 0 {
            return Some(Self::borrowing(NonNull::<T>::dangling().as_ptr(), 0));
        }
        // `calloc` passes over glibc's fastest cache, so the elements are zeroed by hand.
        // SAFETY: the layout's size is not 0.
        let start =
            NonNull::new(unsafe { alloc::alloc(Layout::array::<T>(len).ok()?) })?.cast::<T>();
        // SAFETY: the allocation has `len` elements.
        unsafe { start.write_bytes(0, len) };
        Some(Self { element_size: size_of::<T>() as u32, ..Self::borrowing(start.as_ptr(), len) })
    }

    /// An array or a string with a copy of `elements`.
    pub(crate) fn copy_of<T: Copy>(elements: &[T]) -> Option<Self> {
        let copy = Self::zeros::<T>(elements.len())?;
        // SAFETY: the new array has as many elements.
        unsafe { copy.start::<T>().copy_from_nonoverlapping(elements.as_ptr(), elements.len()) };
        Some(copy)
    }

    #[inline(always)]
    pub(crate) fn start<T>(&self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.address)
    }

    /// # Safety
    /// The object is an array of `T`, or a string and `T` is `u8`.
    pub(crate) unsafe fn elements<T>(&self) -> &[T] {
        // SAFETY: such an object has `limit` elements at its address, which is never null.
        unsafe { std::slice::from_raw_parts(self.start(), self.limit as usize) }
    }

    /// The elements, without a copy if the object owns them.
    ///
    /// # Safety
    /// As for [`elements`](Self::elements). They are not used through the object again.
    #[inline]
    pub(crate) unsafe fn take_elements<T: Copy>(&mut self) -> Vec<T> {
        let len = self.limit as usize;
        match std::mem::take(&mut self.element_size) {
            // SAFETY: the caller names the right type.
            0 => unsafe { self.elements() }.to_vec(),
            // SAFETY: `zeros` allocated them with the layout that a `Vec` has.
            _ => unsafe { Vec::from_raw_parts(self.start(), len, len) },
        }
    }

    /// A copy that takes over whatever this object owns.
    pub(crate) fn take(&mut self) -> Self {
        let element_size = std::mem::take(&mut self.element_size);
        Self { free: self.free.take(), element_size, references: 0, ..*self }
    }

    /// Frees what the object still owns. `Drop` would do, but would keep the compiler from leaving
    /// the check out for the many objects that never own anything.
    #[inline(always)]
    pub(crate) fn discard(&mut self) {
        #[inline(never)]
        fn free_all(object: Object) {
            // SAFETY: JNI code gave this function and argument to be called once, and the elements
            // came from `zeros`. Both were taken from their only owner.
            unsafe {
                object.free.inspect(|free| free(object.owner));
                if let size @ 1.. = object.element_size as usize {
                    let layout =
                        Layout::from_size_align_unchecked(object.limit as usize * size, size);
                    alloc::dealloc(object.start(), layout);
                }
            }
        }
        if self.free.is_some() || self.element_size != 0 {
            free_all(self.take());
        }
    }
}

/// A type that JNI functions take and return. In an upcall, each fills the start of a `jvalue`.
pub trait Raw: Copy + 'static {
    const ZERO: Self;
    const IS_OBJECT: bool = false;

    /// The object, if this is one.
    fn object(self) -> Option<NonNull<Object>> {
        None
    }

    /// The value as a `jvalue`.
    #[inline]
    fn widen(self) -> u64 {
        let mut wide = 0_u64;
        // SAFETY: no raw type is larger than 8 bytes, or more strictly aligned.
        unsafe { (&raw mut wide).cast::<Self>().write(self) };
        wide
    }

    /// The inverse of [`widen`](Self::widen).
    ///
    /// # Safety
    /// `wide` points to a `jvalue` of this type.
    #[inline]
    unsafe fn narrow(wide: *const u64) -> Self {
        // SAFETY: the caller promises that the value is there.
        unsafe { wide.cast::<Self>().read() }
    }
}

macro_rules! raw {
    ($($type:ty = $zero:expr),*) => {$(impl Raw for $type { const ZERO: Self = $zero; })*};
}

raw!(() = (), u8 = 0, i8 = 0, u16 = 0, i16 = 0, i32 = 0, i64 = 0, f32 = 0.0, f64 = 0.0);

impl Raw for *mut Object {
    const ZERO: Self = ptr::null_mut();
    const IS_OBJECT: bool = true;

    fn object(self) -> Option<NonNull<Object>> {
        NonNull::new(self)
    }
}
