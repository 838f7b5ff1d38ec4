//! The charged `malloc`.
//!
//! `charge_malloc!` defines `malloc` and its relatives in the program itself, so the dynamic linker
//! gives them to every library. They call `functions`, which charges each allocation, and gets the
//! memory from the *next* allocator: the one that the process would otherwise have used.
//!
//! Rust's heap and natptr's pointers are charged elsewhere, so they call the next allocator themselves.
//! Where another allocator calls `malloc` for them, that is marked as an *own call*, and goes straight on.

#[cfg(charges_malloc)]
pub mod functions;
#[cfg(charges_malloc)]
mod marks;

use crate::base::refusal::Heap;
use crate::budget::meter::{Fallible, is_metered};

/// Runs `call`, in which a [charged](crate::charge_malloc) `malloc` returns null at the limit.
///
/// Use it around a C library that reports a lack of memory, as SQLite does. Many abort instead,
/// which is why `malloc` never refuses elsewhere. It applies to this thread only, and each null
/// counts as a refusal of the current budget. Small requests get 16 KiB beyond the limit, so that
/// the library can still report its failure. The dynamic loader never gets the null.
///
/// Rust's own allocations never get the null. Only [`BudgetAllocator`](super::BudgetAllocator) can
/// tell them apart from a library's. So unless that is the global allocator, this function just
/// runs `call`, and `malloc` never refuses.
///
/// ```
/// # use pointer_core::{*, heap::*};
/// # #[global_allocator]
/// # static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
/// # charge_malloc!();
/// # fn main() {
/// let tenant = Budget::root().child("tenant");
/// tenant.set_limit(Some(1 << 20));
/// let _entered = tenant.enter();
/// assert!(with_fallible_malloc(|| malloc(2 << 20)).is_err());
/// # }
/// ```
pub fn with_fallible_malloc<R>(call: impl FnOnce() -> R) -> R {
    let _fallible = is_metered(Heap::Rust).then(|| Fallible::above(0));
    call()
}

/// Whether `charge_malloc!` would charge anything in this process.
pub fn can_charge_malloc() -> bool {
    #[cfg(charges_malloc)]
    return !crate::os::next_allocator::is_left_alone();
    #[cfg(not(charges_malloc))]
    false
}

/// Charges what C and C++ libraries allocate to the current budget. See [`heap`](crate::heap).
///
/// Write it once, at the top level of the program's own crate. It defines `malloc` and its
/// relatives there, and the dynamic linker then gives them to every library, linked or loaded
/// later. They pass each call on to the allocator that the process would have used, which may be
/// a preloaded one. No other crate in the program may define `malloc`.
///
/// That needs a dynamically linked glibc. Elsewhere this does nothing, and a `Report` says that the C
/// heap is not charged. So it does under a sanitizer that has its own `malloc`.
#[macro_export]
macro_rules! charge_malloc {
    () => {
        $crate::__define_malloc! {
            malloc(size: usize) -> *mut u8;
            calloc(count: usize, size: usize) -> *mut u8;
            realloc(memory: *mut u8, size: usize) -> *mut u8;
            reallocarray(memory: *mut u8, count: usize, size: usize) -> *mut u8;
            free(memory: *mut u8) -> ();
            free_sized(memory: *mut u8, size: usize) -> ();
            free_aligned_sized(memory: *mut u8, align: usize, size: usize) -> ();
            aligned_alloc(align: usize, size: usize) -> *mut u8;
            memalign(align: usize, size: usize) -> *mut u8;
            posix_memalign(result: *mut *mut u8, align: usize, size: usize) -> ::core::ffi::c_int;
            valloc(size: usize) -> *mut u8;
            pvalloc(size: usize) -> *mut u8;
            malloc_usable_size(memory: *mut u8) -> usize;
        }
    };
}

#[cfg(charges_malloc)]
#[doc(hidden)]
#[macro_export]
macro_rules! __define_malloc {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        const _: () = {$(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the caller keeps the contract of C's function of this name.
                unsafe { $crate::__internal::charged::$name($($argument),*) }
            }
        )*};
    };
}

#[cfg(not(charges_malloc))]
#[doc(hidden)]
#[macro_export]
macro_rules! __define_malloc {
    ($($functions:tt)*) => {};
}
