//! A range of addresses whose pages belong to a nameless file, so that the kernel can take them back.
//!
//! The range is divided into *units*. To *claim* a unit is to have the disk set its space aside. A
//! write to a unit that was not claimed could meet a full disk, which is `SIGBUS`.
//!
//! The allocator calls this module, so only [`BackedRange::open`] allocates.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use crate::base::sync::lock;

pub(super) const UNIT: usize = 2 << 20;
const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
/// The numbers by which `statfs` names tmpfs and ramfs.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

/// It is never unmapped. Unit 0 is ordinary memory, for the records of the range's user.
pub(super) struct BackedRange {
    start: usize,
    folder: File,
    file: AtomicI32,
    is_claimed: Box<[AtomicBool]>,
    claimed: AtomicUsize,
    searching: Mutex<()>,
}

fn checked(status: i32) -> io::Result<i32> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

/// A file that never has a name, and that only this user could read if it had.
fn nameless_file(folder: &File, len: usize) -> io::Result<File> {
    let flags = libc::O_TMPFILE | libc::O_EXCL | libc::O_RDWR | libc::O_CLOEXEC;
    // SAFETY: the name is a C string, and the new descriptor has no other owner.
    let file = unsafe {
        File::from_raw_fd(checked(libc::openat(folder.as_raw_fd(), c".".as_ptr(), flags, 0o600))?)
    };
    file.set_len(len as u64).map(|()| file)
}

fn fallocate(file: RawFd, mode: i32, units: &Range<usize>) -> io::Result<()> {
    let (offset, len) = ((units.start * UNIT) as i64, (units.len() * UNIT) as i64);
    loop {
        // SAFETY: the call takes only numbers.
        match checked(unsafe { libc::fallocate(file, mode, offset, len) }) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(drop),
        }
    }
}

fn punch(file: RawFd, units: &Range<usize>) -> io::Result<()> {
    fallocate(file, libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE, units)
}

/// The largest file that `folder` should get: half of the disk's free space, and no more than this
/// process may write.
fn largest_file(folder: &File) -> io::Result<u64> {
    let (mut disk, mut allowed) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each call fills its result if it succeeds.
    let (disk, allowed) = unsafe {
        checked(libc::fstatfs(folder.as_raw_fd(), disk.as_mut_ptr()))?;
        checked(libc::getrlimit(libc::RLIMIT_FSIZE, allowed.as_mut_ptr()))?;
        (disk.assume_init(), allowed.assume_init())
    };
    if IN_MEMORY.contains(&(disk.f_type as u32)) {
        return Err(io::Error::other("its files are kept in memory"));
    }
    Ok((disk.f_bavail.saturating_mul(disk.f_bsize as u64) / 2).min(allowed.rlim_cur))
}

impl BackedRange {
    /// A range of up to `most_bytes`, whose file is in `folder`.
    pub(super) fn open(folder: &Path, most_bytes: u64) -> io::Result<Self> {
        let folder = File::open(folder)?;
        let units = largest_file(&folder)?.min(most_bytes) as usize / UNIT;
        if units < 2 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let file = nameless_file(&folder, units * UNIT)?;
        fallocate(file.as_raw_fd(), 0, &(0..1)).and_then(|()| punch(file.as_raw_fd(), &(0..1)))?;
        // SAFETY: a new mapping overlaps nothing.
        let start = unsafe { libc::mmap(null_mut(), units * UNIT, 0, ANONYMOUS, -1, 0) };
        checked(-i32::from(start == libc::MAP_FAILED))?;
        let range = Self {
            start: start.expose_provenance(),
            folder,
            file: AtomicI32::new(-1),
            is_claimed: (0..units).map(|_| AtomicBool::new(false)).collect(),
            claimed: AtomicUsize::new(0),
            searching: Mutex::new(()),
        };
        // SAFETY: nothing uses the range yet.
        unsafe { range.map(0..1, READ_WRITE, ANONYMOUS, -1).and_then(|()| range.back_with(file)) }?;
        Ok(range)
    }

    /// # Safety
    /// No user of the units notices the change of their contents.
    unsafe fn map(
        &self,
        units: Range<usize>,
        access: i32,
        flags: i32,
        file: RawFd,
    ) -> io::Result<()> {
        let (start, len) = (self.unit(units.start).as_ptr().cast(), units.len() * UNIT);
        let offset = if file < 0 { 0 } else { (units.start * UNIT) as i64 };
        // SAFETY: the addresses are this range's own, and the caller answers for their contents.
        let mapped =
            unsafe { libc::mmap(start, len, access, flags | libc::MAP_FIXED, file, offset) };
        checked(-i32::from(mapped == libc::MAP_FAILED)).map(drop)
    }

    /// # Safety
    /// As for [`map`](Self::map).
    unsafe fn back_with(&self, file: File) -> io::Result<()> {
        // SAFETY: the caller answers for the contents.
        unsafe { self.map(self.backed_units(), READ_WRITE, libc::MAP_SHARED, file.as_raw_fd()) }?;
        self.file.store(file.into_raw_fd(), Relaxed);
        Ok(())
    }

    fn backed_units(&self) -> Range<usize> {
        1..self.is_claimed.len()
    }

    pub(super) fn addresses(&self) -> Range<usize> {
        self.start..self.start + self.is_claimed.len() * UNIT
    }

    pub(super) fn unit(&self, unit: usize) -> NonNull<u8> {
        let start = std::ptr::with_exposed_provenance_mut(self.start + unit * UNIT);
        NonNull::new(start).unwrap_or(NonNull::dangling())
    }

    pub(super) fn unit_at(&self, address: usize) -> usize {
        (address - self.start) / UNIT
    }

    pub(super) fn claimed_bytes(&self) -> u64 {
        (self.claimed.load(Relaxed) * UNIT) as u64
    }

    /// The first of `count` units of zeros. `None` if the range or the disk is full.
    pub(super) fn claim(&self, count: usize) -> Option<usize> {
        let (searching, mut run) = (lock!(self.searching), 0);
        let last = self.backed_units().find(|&unit| {
            run = if self.is_claimed[unit].load(Acquire) { 0 } else { run + 1 };
            run == count
        })?;
        let units = last + 1 - count..last + 1;
        self.is_claimed[units.clone()].iter().for_each(|unit| unit.store(true, Relaxed));
        self.claimed.fetch_add(count, Relaxed);
        drop(searching);
        if fallocate(self.file.load(Relaxed), 0, &units).is_ok() {
            return Some(units.start);
        }
        // SAFETY: nobody was given the units.
        unsafe { self.release(units) };
        None
    }

    /// Gives the units' space back to the disk.
    ///
    /// # Safety
    /// The caller claimed them, and they are not used again.
    pub(super) unsafe fn release(&self, units: Range<usize>) {
        // Units that may still hold data are never handed out again.
        if punch(self.file.load(Relaxed), &units).is_ok() {
            self.claimed.fetch_sub(units.len(), Relaxed);
            self.is_claimed[units].iter().for_each(|unit| unit.store(false, Release));
        }
    }

    /// Says whether the units are used at random. Reading ahead of such use would only push the
    /// program's own code out of the little page cache that is left.
    pub(super) fn advise(&self, units: Range<usize>, is_random: bool) {
        let advice = if is_random { libc::MADV_RANDOM } else { libc::MADV_NORMAL };
        // SAFETY: the advice changes no contents.
        unsafe {
            libc::madvise(self.unit(units.start).as_ptr().cast(), units.len() * UNIT, advice)
        };
    }

    /// A new file with the contents of the claimed units.
    pub(super) fn copy(&self) -> io::Result<File> {
        let copy = nameless_file(&self.folder, self.addresses().len())?;
        for unit in self.backed_units().filter(|&unit| self.is_claimed[unit].load(Acquire)) {
            fallocate(copy.as_raw_fd(), 0, &(unit..unit + 1))?;
            let (mut from, mut to) = ((unit * UNIT) as i64, (unit * UNIT) as i64);
            while let left @ 1.. = (unit + 1) * UNIT - from as usize {
                let files = (self.file.load(Relaxed), copy.as_raw_fd());
                // SAFETY: the call writes only the two offsets.
                match unsafe {
                    libc::copy_file_range(files.0, &mut from, files.1, &mut to, left, 0)
                } {
                    1.. => {}
                    _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
                    _ => return Err(io::Error::last_os_error()),
                }
            }
        }
        Ok(copy)
    }

    /// Parts the child of a `fork` from its parent's file. Without a `copy` to take the file's
    /// place, an access to the range faults, which is better than reading the parent's later writes.
    ///
    /// # Safety
    /// This is the child's only thread, and `copy` is from [`copy`](Self::copy).
    pub(super) unsafe fn part_from_parent(&self, copy: Option<File>) {
        // SAFETY: the descriptor is this range's own, and the copy has the same contents.
        unsafe {
            libc::close(self.file.swap(-1, Relaxed));
            if copy.is_none_or(|copy| self.back_with(copy).is_err()) {
                _ = self.map(self.backed_units(), libc::PROT_NONE, ANONYMOUS, -1);
            }
        }
    }

    /// Starts to write the changed pages to the disk, so that the kernel can drop them without
    /// making another thread wait.
    pub(super) fn start_writing(&self) {
        // SAFETY: the call takes only numbers.
        unsafe {
            libc::sync_file_range(self.file.load(Relaxed), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
        };
    }
}
