//! jemalloc's controls, where the program has it linked in or preloaded.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use super::platform::symbol::optional_function;

/// The signature of `mallctl`.
type Control =
    unsafe extern "C" fn(*const c_char, *mut c_void, *mut usize, *mut c_void, usize) -> c_int;

/// One copy of jemalloc. In the names of its controls, arena 4096 means all arenas.
#[derive(Clone, Copy)]
pub(super) struct Jemalloc(Control);

/// The bytes of the free pages that jemalloc keeps resident, for each copy of it.
pub fn retained_by_jemalloc() -> impl Iterator<Item = u64> {
    Jemalloc::all().filter_map(Jemalloc::retained_bytes)
}

impl Jemalloc {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        // Rust's jemalloc crate puts a prefix before each name.
        // SAFETY: this is the signature of both.
        let controls = unsafe {
            [optional_function!("_rjem_mallctl": Control), optional_function!("mallctl": Control)]
        };
        controls.into_iter().flatten().map(Self)
    }

    /// Gives the free pages back, and says whether that worked.
    pub(super) fn purge(self) -> bool {
        // SAFETY: this control reads and writes no value, and any thread may use it at any time.
        unsafe { self.0(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0) == 0 }
    }

    fn retained_bytes(self) -> Option<u64> {
        let mut epoch = 1_u64;
        // SAFETY: this control takes a 64-bit number, and renews the statistics.
        unsafe { self.0(c"epoch".as_ptr(), null_mut(), null_mut(), (&raw mut epoch).cast(), 8) };
        let pages =
            self.read(c"stats.arenas.4096.pdirty")? + self.read(c"stats.arenas.4096.pmuzzy")?;
        Some(pages * self.read(c"arenas.page")?)
    }

    fn read(self, name: &CStr) -> Option<u64> {
        let (mut value, mut size) = (0_u64, 8);
        // SAFETY: jemalloc writes at most `size` bytes to `value`.
        let status =
            unsafe { self.0(name.as_ptr(), (&raw mut value).cast(), &mut size, null_mut(), 0) };
        (status == 0).then_some(value)
    }
}
