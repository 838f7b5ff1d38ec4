//! Guards: a pointer's window as a real slice.

use std::borrow::Borrow;
use std::fmt;
use std::ops::{Deref, DerefMut};

use super::Pointer;
use crate::base::element::Element;
use crate::base::error::{Error, ErrorKind, Result};
use crate::block::Block;
use crate::block::borrow::Slice;

/// Shared access to a pointer's window. See [`Pointer::read`].
#[must_use = "dropping this ends the access"]
pub struct ReadGuard<'a, T>(Slice<&'a Block, T, false>);

/// Sole access to a pointer's window. See [`Pointer::write`].
#[must_use = "dropping this ends the access"]
pub struct WriteGuard<'a, T>(Slice<&'a Block, T, true>);

/// A [`ReadGuard`] that borrows no handle.
#[must_use = "dropping this ends the access"]
pub struct OwnedReadGuard<T>(Slice<Block, T, false>);

/// A [`WriteGuard`] that borrows no handle.
#[must_use = "dropping this ends the access"]
pub struct OwnedWriteGuard<T>(Slice<Block, T, true>);

impl<T: Element> Pointer<T> {
    /// The elements from the position to the limit, as a slice.
    ///
    /// While the guard lives, writes to any part of the allocation are errors, and a release frees
    /// nothing until the guard is dropped. No thread ever waits for a guard, so a guard may be held
    /// across an `.await`.
    ///
    /// # Errors
    /// If a write guard is open, or the window is misaligned or outside the allocation.
    #[inline]
    pub fn read(&self) -> Result<ReadGuard<'_, T>> {
        self.slice(|block| block).map(ReadGuard)
    }

    /// The elements from the position to the limit, as a mutable slice.
    ///
    /// While the guard lives, every other access to the allocation is an error. For parallel work,
    /// split the slice.
    ///
    /// ```
    /// # use pointer_core::*;
    /// let pixels = BytePointer::new(1 << 16)?;
    /// let mut guard = pixels.write()?;
    /// std::thread::scope(|threads| {
    ///     for half in guard.chunks_mut(1 << 15) {
    ///         threads.spawn(|| half.fill(255));
    ///     }
    /// });
    /// assert_eq!(pixels.get(0).unwrap_err().kind(), ErrorKind::Borrowed);
    /// # Result::<()>::Ok(())
    /// ```
    #[inline]
    pub fn write(&self) -> Result<WriteGuard<'_, T>> {
        self.slice(|block| block).map(WriteGuard)
    }

    /// Like [`read`](Self::read), with a guard that can outlive this handle.
    pub fn read_owned(&self) -> Result<OwnedReadGuard<T>> {
        self.slice(Block::clone).map(OwnedReadGuard)
    }

    /// Like [`write`](Self::write), with a guard that can outlive this handle.
    pub fn write_owned(&self) -> Result<OwnedWriteGuard<T>> {
        self.slice(Block::clone).map(OwnedWriteGuard)
    }

    /// Borrows the window. `to_handle` decides whether the result borrows this pointer's block, or
    /// has a clone of it.
    #[inline]
    pub(crate) fn slice<'a, B: Borrow<Block>, const EXCLUSIVE: bool>(
        &'a self,
        to_handle: impl FnOnce(&'a Block) -> B,
    ) -> Result<Slice<B, T, EXCLUSIVE>> {
        let (block, window) = self.handle.window(Self::SIZE)?;
        Slice::new(to_handle(block), window)?
            .ok_or_else(|| misaligned(self.handle.address, align_of::<T>()))
    }
}

#[cold]
pub(super) fn misaligned(address: usize, align: usize) -> Error {
    Error::new(ErrorKind::Misaligned, format!("address {address:#x} is not a multiple of {align}"))
}

macro_rules! slice_traits {
    ($($guard:ty),*) => {$(
        impl<T: Element> Deref for $guard {
            type Target = [T];

            #[inline]
            fn deref(&self) -> &[T] {
                self.0.get()
            }
        }

        impl<T: Element> AsRef<[T]> for $guard {
            #[inline]
            fn as_ref(&self) -> &[T] {
                self
            }
        }

        impl<T: Element + fmt::Debug> fmt::Debug for $guard {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.get().fmt(f)
            }
        }
    )*};
}

macro_rules! mutable_slice_traits {
    ($($guard:ty),*) => {$(
        impl<T: Element> DerefMut for $guard {
            #[inline]
            fn deref_mut(&mut self) -> &mut [T] {
                self.0.get_mut()
            }
        }

        impl<T: Element> AsMut<[T]> for $guard {
            #[inline]
            fn as_mut(&mut self) -> &mut [T] {
                self
            }
        }
    )*};
}

slice_traits!(ReadGuard<'_, T>, WriteGuard<'_, T>, OwnedReadGuard<T>, OwnedWriteGuard<T>);
mutable_slice_traits!(WriteGuard<'_, T>, OwnedWriteGuard<T>);
