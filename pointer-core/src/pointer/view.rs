//! What all pointer types have in common, and how a newtype becomes one.

#![allow(unsafe_code)]

use std::any::{TypeId, type_name};
use std::ffi::c_void;
use std::fmt;

use super::Pointer;
use super::destructor::Destructor;
use super::handle::Handle;
use crate::base::element::Element;
use crate::base::error::{Error, Result};
use crate::block::deallocator::{Deallocator, DeallocatorKind};
use crate::scope::PointerClass;

/// Implemented only by this library and its macros.
pub trait SealedPointerType {
    /// Whether the type stands for device memory.
    const ON_DEVICE: bool = false;
    /// The fewest bytes that an argument of this type must point to: for a struct, its size.
    const LEAST_BYTES: usize = 0;
    /// Each field's C name and offset.
    const FIELDS: &'static [(&'static str, usize)] = &[];
    /// The fields that are bit-fields, which `FIELDS` leaves out.
    const BIT_FIELDS: &'static [BitField] = &[];
    /// Writes the values that a new element has in place of zeros.
    const DEFAULTS: Option<fn(&mut [u8])> = None;
}

/// Where a bit-field lies, in bits from the start of its struct.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct BitField {
    pub name: &'static str,
    pub start: usize,
    pub end: usize,
    pub is_signed: bool,
}

/// A [`Pointer`] or a view over one: what a subclass of `Pointer` is in Java. Sealed.
pub trait PointerType: SealedPointerType + Clone + Send + Sync + 'static {
    /// What it points to. For a struct view, that is the `repr(C)` struct.
    type Element: Element;

    /// The pointer inside.
    fn as_pointer(&self) -> &Pointer<Self::Element>;

    /// Wraps a pointer, which stays an owner if it is one.
    fn from_pointer(pointer: Pointer<Self::Element>) -> Self;

    /// This type as a value, for [`PointerScope::open_for`](crate::PointerScope::open_for).
    fn class() -> PointerClass {
        let element_name = type_name::<Self::Element>();
        PointerClass {
            element: TypeId::of::<Self::Element>(),
            on_device: Self::ON_DEVICE,
            element_name,
            lineage: &[],
        }
    }

    /// [`Pointer::with_deallocator`], for a view or an opaque handle, which keeps its type.
    /// For a device pointer it is an error.
    ///
    /// # Safety
    /// As for [`Pointer::with_deallocator`].
    #[track_caller]
    unsafe fn with_deallocator(self, deallocator: impl Deallocator) -> Result<Self> {
        // SAFETY: this function has the requirements of `Pointer::with_deallocator`.
        unsafe { on_host(&self)?.with_deallocator(deallocator) }.map(Self::from_pointer)
    }

    /// [`Pointer::with_destructor`], for a view or an opaque handle, which keeps its type.
    /// For a device pointer it is an error.
    ///
    /// # Safety
    /// As for [`Pointer::with_destructor`].
    #[track_caller]
    unsafe fn with_destructor(self, destructor: unsafe extern "C" fn(*mut c_void)) -> Result<Self> {
        // SAFETY: this function has the requirements of `Pointer::with_destructor`.
        unsafe { on_host(&self)?.with_destructor(destructor) }.map(Self::from_pointer)
    }

    /// A *trusted* view of memory that C owns. Like Java's pointer from C, it can be read and
    /// written without known bounds, and so can each pointer that is read from it. An access
    /// through a null pointer is still an error.
    ///
    /// The functions of a `#[trusted]` block return such views. Call this function yourself for a
    /// callback's arguments.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let words = [c"first".as_ptr(), c"second".as_ptr()];
    /// // SAFETY: the array and its strings outlive the view, and are only read.
    /// let view = unsafe { PointerPointer::from_c(words.as_ptr())? };
    /// assert_eq!(view.get_as::<BytePointer>(1)?.get_string()?, "second");
    /// # Result::<()>::Ok(())
    /// ```
    ///
    /// # Safety
    /// Every later access through the view, or through a pointer that is read from it, would be
    /// valid in C: the memory is live, large enough and initialised, and nothing races with the
    /// access. While a guard is open on it, nothing else makes an access that the guard forbids.
    #[inline]
    unsafe fn from_c<U>(pointer: *const U) -> Result<Self> {
        on_host(&Self::from_pointer(Pointer::null()))?;
        Handle::trusted(pointer.expose_provenance())
            .map(|it| Self::from_pointer(Pointer::from_handle(it)))
    }

    /// Makes this the owner of an object that a library's function frees. As with
    /// [`with_deallocator`](Self::with_deallocator), the owner joins the current scope.
    /// `destructor` runs once, when the owner is released. The views that were read from a trusted
    /// owner keep the owner alive, and fail after its release.
    ///
    /// `destructor` does not run if C has freed or replaced the object first: that is, if the owner
    /// was passed to a function declared with `#[destructor]` or `#[frees]`, or if C stored another
    /// address in it through a `T**` parameter.
    ///
    /// # Safety
    /// As for `with_deallocator`. `destructor` may be called at any later time, on any thread.
    #[track_caller]
    unsafe fn freed_by<R>(
        self,
        destructor: impl FnOnce(Self) -> Result<R> + Send + 'static,
    ) -> Result<Self> {
        let (pointer, size) = (self.as_pointer(), Self::LEAST_BYTES);
        let (address, is_trusted) =
            (pointer.address(), pointer.handle.block.as_ref().is_some_and(|it| it.is_unbounded()));
        let run = move || {
            let handle =
                if is_trusted { Handle::trusted(address)? } else { Handle::bare(None, address) };
            destructor(Self::from_pointer(Pointer::from_handle(handle))).map(drop)
        };
        // SAFETY: the caller promises what `with_deallocator` requires, and that `destructor` may
        // run later on any thread.
        unsafe {
            self.with_deallocator(Destructor::new(address..address.saturating_add(size), run))
        }
    }

    /// The offset in bytes of the field with this C name.
    fn offsetof(member: &str) -> Result<usize> {
        let found = Self::FIELDS.iter().find(|(name, _)| *name == member);
        let missing = || Error::invalid(format!("{} has no field {member:?}", type_name::<Self>()));
        found.map(|&(_, offset)| offset).ok_or_else(missing)
    }
}

impl<T: Element> SealedPointerType for Pointer<T> {}

impl<T: Element> PointerType for Pointer<T> {
    type Element = T;

    #[inline]
    fn as_pointer(&self) -> &Self {
        self
    }

    #[inline]
    fn from_pointer(pointer: Self) -> Self {
        pointer
    }
}

/// Writes what Java's `toString` does, under the name `class`.
pub fn describe<T: Element>(
    pointer: &Pointer<T>,
    class: impl fmt::Display,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let deallocator = match pointer.deallocator() {
        None => "null",
        Some(DeallocatorKind::Native) => "native",
        Some(DeallocatorKind::Custom) => "custom",
        Some(DeallocatorKind::Proxy) => "proxy",
    };
    write!(f, "{class}[address={:#x},position={},", pointer.address(), pointer.position())?;
    write!(
        f,
        "limit={},capacity={},deallocator={deallocator}]",
        pointer.limit(),
        pointer.capacity()
    )
}

/// A clone of the inner pointer, or an error for a device pointer. The callers treat the memory as
/// host memory, which would let the host access a device's addresses.
fn on_host<P: PointerType>(pointer: &P) -> Result<Pointer<P::Element>> {
    match P::ON_DEVICE {
        true => Err(Error::invalid("device memory is taken over with DevicePointer::from_raw")),
        false => Ok(pointer.as_pointer().clone()),
    }
}

/// Makes `struct $view(Pointer<$element>)` a pointer type that derefs to its pointer.
#[doc(hidden)]
#[macro_export]
macro_rules! __pointer_view {
    ($view:ident $(<$parameter:ident: $bound:path>)?, $element:ty $(, $marker:expr)?) => {
        impl $(<$parameter: $bound>)? $crate::PointerType for $view $(<$parameter>)? {
            type Element = $element;

            #[inline]
            fn as_pointer(&self) -> &$crate::Pointer<$element> {
                &self.0
            }

            #[inline]
            fn from_pointer(pointer: $crate::Pointer<$element>) -> Self {
                Self(pointer $(, $marker)?)
            }
        }

        impl $(<$parameter: $bound>)? $crate::__internal::Mutable for $view $(<$parameter>)? {
            type Element = $element;

            #[inline(always)]
            fn place(&mut self) -> $crate::__internal::Place<'_, $element> {
                $crate::__internal::Place::Pointer(&self.0)
            }
        }

        impl $(<$parameter: $bound>)? ::core::ops::Deref for $view $(<$parameter>)? {
            type Target = $crate::Pointer<$element>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl $(<$parameter: $bound>)? ::core::ops::DerefMut for $view $(<$parameter>)? {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }

        impl $(<$parameter: $bound>)? ::core::clone::Clone for $view $(<$parameter>)? {
            #[inline]
            fn clone(&self) -> Self {
                Self(self.0.clone() $(, $marker)?)
            }
        }

        impl $(<$parameter: $bound>)? ::core::default::Default for $view $(<$parameter>)? {
            #[inline]
            fn default() -> Self {
                Self::null()
            }
        }

        impl $(<$parameter: $bound>)? ::core::cmp::PartialEq for $view $(<$parameter>)? {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl $(<$parameter: $bound>)? ::core::cmp::Eq for $view $(<$parameter>)? {}

        impl $(<$parameter: $bound>)? ::core::fmt::Display for $view $(<$parameter>)? {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(self, f)
            }
        }

        impl $(<$parameter: $bound>)? ::core::fmt::Debug for $view $(<$parameter>)? {
            #[inline]
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                $crate::__internal::describe(&self.0, ::core::stringify!($view), f)
            }
        }

        impl $(<$parameter: $bound>)? $view $(<$parameter>)? {
            /// A null pointer.
            #[inline]
            pub const fn null() -> Self {
                Self($crate::Pointer::null() $(, $marker)?)
            }

            /// A view of `other`'s memory as this type, with the same position, limit and capacity.
            #[inline]
            pub fn cast_from(other: &impl $crate::PointerType) -> Self {
                other.as_pointer().cast()
            }
        }
    };
}

/// Gives a view the constructors and the chaining window setters of an array.
#[doc(hidden)]
#[macro_export]
macro_rules! __array_view {
    ($view:ident) => {
        impl $view {
            /// Allocates `len` zeroed elements in the current budget and scope.
            #[inline]
            #[track_caller]
            pub fn new(len: usize) -> $crate::Result<Self> {
                $crate::__internal::with_defaults($crate::Pointer::new(len))
            }

            /// Allocates `len` zeroed elements in `budget`.
            #[inline]
            #[track_caller]
            pub fn new_in(len: usize, budget: &$crate::Budget) -> $crate::Result<Self> {
                $crate::__internal::with_defaults($crate::Pointer::new_in(len, budget))
            }

            /// Moves the position, which selects the element that accessors use.
            #[inline]
            pub fn set_position(&mut self, position: impl $crate::Offset) -> &mut Self {
                self.0.set_position(position);
                self
            }

            /// Moves the limit.
            #[inline]
            pub fn set_limit(&mut self, limit: usize) -> &mut Self {
                self.0.set_limit(limit);
                self
            }

            /// Sets the capacity and the limit.
            #[inline]
            pub fn set_capacity(&mut self, capacity: usize) -> &mut Self {
                self.0.set_capacity(capacity);
                self
            }

            /// A view of the same memory, `count` elements further on.
            #[inline]
            pub fn get_pointer(&self, count: impl $crate::Offset) -> $crate::Result<Self> {
                self.0.get_pointer(count).map(Self)
            }
        }
    };
}

/// Java's `toString`.
impl<T: Element> fmt::Display for Pointer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe(self, format_args!("{:?}", Self::class()), f)
    }
}

impl<T: Element> fmt::Debug for Pointer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
