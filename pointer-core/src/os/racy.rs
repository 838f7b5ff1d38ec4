//! Loads and stores of one aligned value that may race with others of any size.
//!
//! Rust's atomics may race only with atomics of the same size, and safe code can view one block as
//! bytes and as words at once. The processor has no such rule, so these are single instructions.
//! A load acquires and a store releases, as taking and dropping a lock would.

#![allow(unsafe_code)]

use bytemuck::Pod;

/// Whether a `V` at `address` can be loaded and stored in one step.
#[inline(always)]
pub(crate) fn suits<V>(address: usize) -> bool {
    cfg!(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_endian = "little"))
        && matches!(size_of::<V>(), 1 | 2 | 4 | 8)
        && address.is_multiple_of(size_of::<V>())
}

/// # Safety
/// `at` [`suits`] a `V` and is valid for reads. Only [`store`] writes those bytes meanwhile.
#[inline(always)]
pub(crate) unsafe fn load<V: Pod>(at: *mut u8) -> V {
    // SAFETY: the caller's promise. Both architectures are little-endian, so the value is in the
    // first bytes of the word.
    unsafe { std::mem::transmute_copy(&instructions::load(at, size_of::<V>())) }
}

/// # Safety
/// `at` [`suits`] a `V` and is valid for writes. Only this module uses those bytes meanwhile.
#[inline(always)]
pub(crate) unsafe fn store<V: Pod>(at: *mut u8, value: V) {
    let mut word = [0; 8];
    word[..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&value));
    // SAFETY: the caller's promise.
    unsafe { instructions::store(at, size_of::<V>(), u64::from_le_bytes(word)) }
}

#[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(any(asan, loom, tsan))))]
mod instructions {
    macro_rules! by_size {
        ($($size:pat => $load:literal, $store:literal;)*) => {
            #[inline(always)]
            pub(super) unsafe fn load(at: *mut u8, size: usize) -> u64 {
                let word;
                // SAFETY: the promise made to the outer `load`.
                unsafe {
                    match size {
                        $($size => std::arch::asm!($load, lateout(reg) word, in(reg) at, options(nostack, preserves_flags)),)*
                    }
                }
                word
            }

            #[inline(always)]
            pub(super) unsafe fn store(at: *mut u8, size: usize, word: u64) {
                // SAFETY: the promise made to the outer `store`.
                unsafe {
                    match size {
                        $($size => std::arch::asm!($store, in(reg) word, in(reg) at, options(nostack, preserves_flags)),)*
                    }
                }
            }
        };
    }

    #[cfg(target_arch = "x86_64")]
    by_size! {
        1 => "movzx {0:e}, byte ptr [{1}]", "mov byte ptr [{1}], {0:l}";
        2 => "movzx {0:e}, word ptr [{1}]", "mov word ptr [{1}], {0:x}";
        4 => "mov {0:e}, dword ptr [{1}]", "mov dword ptr [{1}], {0:e}";
        _ => "mov {0}, qword ptr [{1}]", "mov qword ptr [{1}], {0}";
    }

    #[cfg(target_arch = "aarch64")]
    by_size! {
        1 => "ldarb {0:w}, [{1}]", "stlrb {0:w}, [{1}]";
        2 => "ldarh {0:w}, [{1}]", "stlrh {0:w}, [{1}]";
        4 => "ldar {0:w}, [{1}]", "stlr {0:w}, [{1}]";
        _ => "ldar {0}, [{1}]", "stlr {0}, [{1}]";
    }
}

/// The sanitizers cannot see into assembly. On other architectures nothing [`suits`].
#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(any(asan, loom, tsan)))))]
mod instructions {
    use std::sync::atomic::Ordering::{Acquire, Release};
    use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

    pub(super) unsafe fn load(at: *mut u8, size: usize) -> u64 {
        // SAFETY: the promise made to the outer `load`.
        unsafe {
            match size {
                1 => AtomicU8::from_ptr(at).load(Acquire).into(),
                2 => AtomicU16::from_ptr(at.cast()).load(Acquire).into(),
                4 => AtomicU32::from_ptr(at.cast()).load(Acquire).into(),
                _ => AtomicU64::from_ptr(at.cast()).load(Acquire),
            }
        }
    }

    pub(super) unsafe fn store(at: *mut u8, size: usize, word: u64) {
        // SAFETY: the promise made to the outer `store`.
        unsafe {
            match size {
                1 => AtomicU8::from_ptr(at).store(word as u8, Release),
                2 => AtomicU16::from_ptr(at.cast()).store(word as u16, Release),
                4 => AtomicU32::from_ptr(at.cast()).store(word as u32, Release),
                _ => AtomicU64::from_ptr(at.cast()).store(word, Release),
            }
        }
    }
}
