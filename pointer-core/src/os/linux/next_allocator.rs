//! The allocator that the process would use without `charge_malloc!`: glibc's, or a preloaded one.
//!
//! In a program without that macro, these are simply the process's functions. With it, its first call
//! has to [`find`] the ones that come after it.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::take_over::take_over;

/// Defines a wrapper for each function, which calls through an address in `ADDRESSES`.
macro_rules! next_functions {
    ($($name:ident = $symbol:literal($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct Addresses {
            $($name: AtomicPtr<c_void>,)*
        }

        static ADDRESSES: Addresses = Addresses { $($name: AtomicPtr::new(libc::$name as *mut c_void),)* };

        /// Looks up all functions at once. If each were looked up on its first use, that use could
        /// come from inside `dlerror`, and `dlsym` would free the message that `dlerror` is
        /// reading.
        fn look_up_all() {
            // SAFETY: each name is a C string. glibc has all of them, so none gives null.
            $(ADDRESSES.$name.store(unsafe { libc::dlsym(libc::RTLD_NEXT, $symbol.as_ptr()) }, Release);)*
        }

        $(
            /// # Safety
            /// As for C's function of this name.
            #[inline(always)]
            pub(crate) unsafe fn $name($($argument: $type),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                let address = ADDRESSES.$name.load(Acquire);
                // SAFETY: the C function has this signature, and the caller keeps its contract.
                unsafe { std::mem::transmute::<*mut c_void, Function>(address)($($argument),*) }
            }
        )*
    };
}

next_functions! {
    malloc = c"malloc"(size: usize) -> *mut c_void;
    calloc = c"calloc"(count: usize, size: usize) -> *mut c_void;
    realloc = c"realloc"(memory: *mut c_void, size: usize) -> *mut c_void;
    memalign = c"memalign"(align: usize, size: usize) -> *mut c_void;
    aligned_alloc = c"aligned_alloc"(align: usize, size: usize) -> *mut c_void;
    posix_memalign = c"posix_memalign"(result: *mut *mut c_void, align: usize, size: usize) -> c_int;
    free = c"free"(memory: *mut c_void);
    malloc_usable_size = c"malloc_usable_size"(memory: *mut c_void) -> usize;
}

static IS_FOUND: AtomicBool = AtomicBool::new(false);
static IS_TAKEN_OVER: AtomicBool = AtomicBool::new(false);

/// Whether all calls of the allocator come through `charge_malloc!`. If not, none may be charged.
#[inline]
pub(crate) fn is_taken_over() -> bool {
    IS_TAKEN_OVER.load(Acquire)
}

/// Whether `charge_malloc!` has found an allocator that it has to leave alone, as a sanitizer's.
pub(crate) fn is_left_alone() -> bool {
    IS_FOUND.load(Acquire) && !is_taken_over()
}

/// Says whether the functions of `charge_malloc!` may call those here. They may not while this thread
/// looks them up. That happens before glibc 2.34, where `dlsym` calls `calloc`, but copes with a null.
///
/// To start a thread takes `calloc`, so a program's first call comes while it has only one.
pub(crate) fn find() -> bool {
    thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });
    if !IS_FOUND.load(Acquire) && !IS_LOOKING.replace(true) {
        look_up_all();
        IS_FOUND.store(true, Release);
        // SAFETY: in a program, this is the first call of `malloc`.
        let is_taken_over = unsafe { take_over(ADDRESSES.malloc.load(Relaxed).addr(), call_each) };
        IS_TAKEN_OVER.store(is_taken_over, Release);
    }
    IS_FOUND.load(Acquire)
}

/// A preloaded wrapper may look up glibc's function at its first call. After the take-over it would get the
/// charged one, and the two would call each other for ever.
fn call_each() {
    // SAFETY: each function is called as C says.
    unsafe {
        let mut aligned = null_mut();
        posix_memalign(&mut aligned, 32, 32);
        for memory in
            [aligned, realloc(malloc(1), 32), calloc(1, 1), memalign(32, 32), aligned_alloc(32, 32)]
        {
            malloc_usable_size(memory);
            free(memory);
        }
    }
}
