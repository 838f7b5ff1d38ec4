//! Files of `/proc/self` that are read often.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A file that stays open, because opening it costs several readings, and fails once a busy
/// process has used up its descriptors. Readers take no lock.
pub(super) struct OwnFile {
    pub(super) path: &'static str,
    /// The id of the process that opened the file, and below it the descriptor. In the child of a
    /// fork, that descriptor would still describe the parent.
    opened: AtomicU64,
}

impl OwnFile {
    pub(super) const fn new(path: &'static str) -> Self {
        Self { path, opened: AtomicU64::new(0) }
    }

    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (process, opened) = (u64::from(std::process::id()), self.opened.load(Acquire));
        if opened >> 32 == process {
            // SAFETY: a descriptor that was stored is never closed.
            let file = ManuallyDrop::new(unsafe { File::from_raw_fd(opened as i32) });
            return file.read_at(buffer, offset);
        }
        let file = File::open(self.path)?;
        let read = file.read_at(buffer, offset);
        let own = process << 32 | file.as_raw_fd() as u64;
        if self.opened.compare_exchange(opened, own, Release, Relaxed).is_ok() {
            std::mem::forget(file);
        }
        read
    }
}
