//! The allocator that the process would have used: glibc's, or one that was preloaded.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Defines a wrapper for each function of the next allocator.
///
/// Each wrapper calls through an address in `ADDRESSES`. That address starts as a stub, which looks
/// up the real addresses of all the functions and then repeats the call. If the stub's own lookup
/// fails, or the call comes from inside a lookup, the stub returns `$missing`.
macro_rules! next_functions {
    ($($name:ident = $symbol:literal($($argument:ident: $type:ty),*) $(-> $result:ty, else $missing:expr)?;)*) => {
        struct Addresses {
            $($name: AtomicPtr<c_void>,)*
        }

        static ADDRESSES: Addresses = Addresses {$(
            $name: {
                unsafe extern "C" fn on_first_use($($argument: $type),*) $(-> $result)? {
                    let Some(_) = look_up($symbol) else { return $($missing)? };
                    look_up_all();
                    // SAFETY: only the wrapper calls this stub, with the arguments for which the
                    // wrapper's caller has kept the C function's contract.
                    unsafe { $name($($argument),*) }
                }
                AtomicPtr::new(on_first_use as *mut c_void)
            },
        )*};

        /// Looks up all functions at once. If each were looked up on its first use, that use could
        /// come from inside `dlerror`, and `dlsym` would free the message that `dlerror` is
        /// reading.
        fn look_up_all() {
            $(look_up($symbol).into_iter().for_each(|found| ADDRESSES.$name.store(found, Release));)*
        }

        $(
            /// # Safety
            /// As for C's function of this name.
            #[inline(always)]
            pub(super) unsafe fn $name($($argument: $type),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                let address = ADDRESSES.$name.load(Acquire);
                // SAFETY: the address is the stub's or the C function's, and both have this
                // signature. The caller keeps the C function's contract.
                unsafe { std::mem::transmute::<*mut c_void, Function>(address)($($argument),*) }
            }
        )*
    };
}

next_functions! {
    malloc = c"malloc"(size: usize) -> *mut u8, else null_mut();
    calloc = c"calloc"(count: usize, size: usize) -> *mut u8, else null_mut();
    realloc = c"realloc"(memory: *mut u8, size: usize) -> *mut u8, else null_mut();
    memalign = c"memalign"(align: usize, size: usize) -> *mut u8, else null_mut();
    aligned_alloc = c"aligned_alloc"(align: usize, size: usize) -> *mut u8, else null_mut();
    posix_memalign = c"posix_memalign"(result: *mut *mut u8, align: usize, size: usize) -> c_int, else libc::ENOMEM;
    free = c"free"(memory: *mut u8);
    malloc_usable_size = c"malloc_usable_size"(memory: *mut u8) -> usize, else 0;
}

/// The address of `symbol` in the next allocator. `None` if there is none, or if this thread is
/// inside another lookup. The latter happens before glibc 2.34, where `dlsym` calls `calloc`, but
/// copes with a null.
#[cold]
fn look_up(symbol: &CStr) -> Option<*mut c_void> {
    thread_local!(static IS_LOOKING: Cell<bool> = const { Cell::new(false) });
    if IS_LOOKING.replace(true) {
        return None;
    }
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr()) };
    IS_LOOKING.set(false);
    (!address.is_null()).then_some(address)
}
