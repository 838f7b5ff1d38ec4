//! Readers and writers that stop when their budget is overdrawn.

use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Seek, SeekFrom, Write};

use pointer_core::Budget;
use pointer_core::extend::service::is_current;

/// A reader or writer that [checks](Budget::check) a budget before each read or write.
///
/// A parser or a decompressor allocates as it goes, and has no check of its own. Put this around
/// its input or its output, and it stops with an I/O error once the budget is overdrawn.
///
/// ```
/// # use {pointer_core::{*, heap::BudgetAllocator}, pointer_service::io::Checked};
/// # use std::io::Read;
/// # #[global_allocator]
/// # static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
/// let tenant = Budget::root().child("tenant");
/// tenant.set_limit(Some(1 << 20));
/// let _entered = tenant.enter();
///
/// let mut endless = Checked::new(std::io::repeat(b'x'));
/// let error = endless.read_to_end(&mut Vec::new()).unwrap_err();
/// assert_eq!(error.kind(), std::io::ErrorKind::OutOfMemory);
/// ```
///
/// The I/O error wraps natptr's [`Error`](pointer_core::Error), which `downcast` gives back.
#[derive(Debug)]
pub struct Checked<T> {
    inner: T,
    budget: Budget,
}

impl<T> Checked<T> {
    /// Wraps `inner`. Each read or write checks two budgets: the one that is current now, and the
    /// one that is current at that call.
    pub fn new(inner: T) -> Self {
        Self { inner, budget: Budget::current() }
    }

    /// The reader or writer.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// The reader or writer, whose own calls are not checked.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Gives the reader or writer back.
    pub fn into_inner(self) -> T {
        self.inner
    }

    #[inline]
    fn checked(&mut self) -> io::Result<&mut T> {
        self.budget.check()?;
        if !is_current(&self.budget) {
            Budget::current().check()?;
        }
        Ok(&mut self.inner)
    }
}

// `read_to_end` and the like are not forwarded: `inner`'s versions would loop without a check.
impl<T: Read> Read for Checked<T> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.checked()?.read(buffer)
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.checked()?.read_vectored(buffers)
    }
}

impl<T: BufRead> BufRead for Checked<T> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.checked()?.fill_buf()
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.inner.consume(bytes);
    }
}

impl<T: Write> Write for Checked<T> {
    #[inline]
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.checked()?.write(buffer)
    }

    fn write_vectored(&mut self, buffers: &[IoSlice<'_>]) -> io::Result<usize> {
        self.checked()?.write_vectored(buffers)
    }

    /// Not checked, since a flush tends to free memory and not to take more.
    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<T: Seek> Seek for Checked<T> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}
