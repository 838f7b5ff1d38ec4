//! The allocator that the process would have used: glibc's, or one that was preloaded.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Defines a function for each of the next allocator's. The first call of any of them finds the
/// addresses of all. `$missing` is the result until then.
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
                    // SAFETY: the promise made to the function that called through this address.
                    unsafe { $name($($argument),*) }
                }
                AtomicPtr::new(on_first_use as *mut c_void)
            },
        )*};

        /// A later lookup could come from inside `dlerror`, whose message `dlsym` would then free.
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
                // SAFETY: the address is that of a function with this signature. The caller promises the rest.
                unsafe { std::mem::transmute::<*mut c_void, Function>(address)($($argument),*) }
            }
        )*
    };
}

next_functions! {
    malloc = c"malloc"(size: usize) -> *mut u8, else null_mut();
    calloc = c"calloc"(count: usize, size: usize) -> *mut u8, else null_mut();
    realloc = c"realloc"(block: *mut u8, size: usize) -> *mut u8, else null_mut();
    memalign = c"memalign"(align: usize, size: usize) -> *mut u8, else null_mut();
    aligned_alloc = c"aligned_alloc"(align: usize, size: usize) -> *mut u8, else null_mut();
    posix_memalign = c"posix_memalign"(result: *mut *mut u8, align: usize, size: usize) -> c_int, else libc::ENOMEM;
    free = c"free"(block: *mut u8);
    malloc_usable_size = c"malloc_usable_size"(block: *mut u8) -> usize, else 0;
}

/// `None` inside another lookup. Before glibc 2.34, `dlsym` calls `calloc`, and can do without it.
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
