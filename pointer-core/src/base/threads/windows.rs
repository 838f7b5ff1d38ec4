//! The calls about threads on Windows.

use std::ffi::c_void;

use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::Threading::{FLS_OUT_OF_INDEXES, FlsAlloc, FlsFree, FlsSetValue};

/// Does nothing, since Windows has no `fork`.
pub(crate) fn on_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

/// A key for thread-local values. `at_exit` runs at the end of each thread that has set one.
pub(super) fn create_key(at_exit: extern "C" fn(*mut c_void)) -> Option<u64> {
    type Callback = unsafe extern "system" fn(*const c_void);
    // SAFETY: 64-bit Windows has one calling convention, and `at_exit` accepts any argument.
    let key = unsafe {
        FlsAlloc(Some(std::mem::transmute::<extern "C" fn(*mut c_void), Callback>(at_exit)))
    };
    (key != FLS_OUT_OF_INDEXES).then_some(key.into())
}

/// Gives this thread a value under `key`, and says whether that worked.
///
/// # Safety
/// `key` came from [`create_key`] and has not been deleted.
pub(super) unsafe fn set_key(key: u64) -> bool {
    // SAFETY: the key exists. The value only has to be other than null, and nothing reads it.
    unsafe { FlsSetValue(key as u32, std::ptr::dangling()) != 0 }
}

/// # Safety
/// `key` came from [`create_key`], and is not used again.
pub(super) unsafe fn delete_key(key: u64) {
    // SAFETY: the caller gives the key up.
    unsafe { FlsFree(key as u32) };
}

/// Keeps this code in memory for good, if it is in a DLL.
pub(super) fn stay_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the name is an address in the module, and the result has its place.
    unsafe { GetModuleHandleExW(flags, stay_loaded as *const u16, &mut std::ptr::null_mut()) };
}
