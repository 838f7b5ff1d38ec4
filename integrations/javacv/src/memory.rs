//! The memory of frames.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, Weak};

use natptr::extend::objects::adopt_object;
use natptr::{BytePointer, CustomDeallocator, Error, ErrorKind, PointerType, Result};

use crate::native::unscoped;

/// FFmpeg reads and writes up to this many bytes past the end of an image.
pub(crate) const PADDING: usize = 128;
const ALIGNMENT: usize = 64;

/// A pointer to memory that `keeper` has. The pointer is charged `charged` bytes, joins the current scope, and
/// drops `keeper` when it is released.
///
/// # Safety
/// The `len` bytes are initialised and writable while `keeper` lives, and nothing else uses them during an access
/// through the result.
#[track_caller]
pub(crate) unsafe fn lend(
    start: *mut u8,
    len: usize,
    charged: usize,
    keeper: impl Send + 'static,
) -> Result<BytePointer> {
    let start = NonNull::new(start)
        .ok_or_else(|| Error::new(ErrorKind::NullPointer, "the image has no pixels"))?;
    let deallocator = Box::new(CustomDeallocator::new(move || drop(keeper)));
    // SAFETY: the caller promises the same.
    let mut bytes: BytePointer =
        unsafe { adopt_object(start, Some(len), charged as u64, deallocator, BytePointer::class) }?
            .cast();
    bytes.set_capacity(len).set_limit(len);
    Ok(bytes)
}

/// Keeps an object's memory, even after its release.
#[cfg(feature = "opencv")]
pub(crate) fn anchor(object: &impl PointerType) -> Result<natptr::extend::BlockBorrow<'static>> {
    use natptr::extend::{Access, BlockBorrow};
    BlockBorrow::new(object, 0, Access::Anchor)?.again(Access::Anchor)
}

/// Gives each image memory of its own. A program that drops each frame before long gets the same memory again,
/// which then needs no zeroing.
#[derive(Default)]
pub(crate) struct Recycler(Arc<Mutex<Option<BytePointer>>>);

struct Lent(Option<BytePointer>, Weak<Mutex<Option<BytePointer>>>);

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(Ok(mut spare)) = self.1.upgrade().as_deref().map(Mutex::try_lock) {
            std::mem::swap(&mut *spare, &mut self.0);
        }
    }
}

impl Recycler {
    /// `len` bytes, which [`PADDING`] follows.
    pub(crate) fn take(&self, len: usize) -> Result<BytePointer> {
        let spare = self.0.try_lock().ok().and_then(|mut spare| spare.take());
        let memory = match spare.filter(|it| it.capacity() == len + PADDING) {
            Some(memory) => memory,
            None => unscoped(|| BytePointer::new_aligned(len + PADDING, ALIGNMENT))?,
        };
        // SAFETY: this is the only handle to that memory, and it goes into the keeper.
        unsafe { lend(memory.as_ptr()?, len, 0, Lent(Some(memory), Arc::downgrade(&self.0))) }
    }
}
