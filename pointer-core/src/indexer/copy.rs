//! The private copy that an indexer works on if it is not direct.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::base::error::Result;
use crate::base::faults::report;
use crate::pointer::BytePointer;
use crate::pointer::mem::{free, malloc, memmove};

pub(super) struct WorkingCopy {
    original: BytePointer,
    /// From `malloc`, so that no scope takes it.
    bytes: BytePointer,
    is_changed: AtomicBool,
}

impl WorkingCopy {
    pub(super) fn new(original: BytePointer) -> Result<Self> {
        let len = original.limit() - original.position();
        let mut bytes: BytePointer = malloc(len)?.cast();
        bytes.set_capacity(len);
        let copy = Self { original, bytes, is_changed: AtomicBool::new(false) };
        memmove(&copy.bytes, &copy.original, len)?;
        Ok(copy)
    }

    pub(super) fn bytes(&self) -> &BytePointer {
        &self.bytes
    }

    #[inline]
    pub(super) fn mark_changed(&self) {
        // Load first. If every write stored the flag, threads would contend for its cache line.
        if !self.is_changed.load(Relaxed) {
            self.is_changed.store(true, Relaxed);
        }
    }

    pub(super) fn write_back(&self) -> Result<()> {
        // Clear the flag before copying, so that a write through another handle meanwhile sets it
        // again.
        let was_changed = self.is_changed.swap(false, Relaxed);
        let written = memmove(&self.original, &self.bytes, self.bytes.limit()).map(|_| ());
        self.is_changed.fetch_or(was_changed && written.is_err(), Relaxed);
        written
    }
}

impl Drop for WorkingCopy {
    fn drop(&mut self) {
        if *self.is_changed.get_mut() && !self.original.is_null() {
            report(
                self.write_back().map_err(|error| error.context("writing an indexer's copy back")),
            );
        }
        report(free(&self.bytes));
    }
}
