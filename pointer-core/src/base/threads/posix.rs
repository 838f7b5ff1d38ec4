//! The calls about threads on Linux and macOS.

use std::ffi::c_void;

/// Has the forking thread call these functions before each fork, and after it on either side.
pub(crate) fn on_fork(
    before: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
) {
    // SAFETY: the handlers are safe functions.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Keeps this code in memory for good, if it is in a shared library. Call it before a thread could come to
/// run the code by itself. musl never unloads, and macOS keeps a library that has thread-locals.
pub(super) fn stay_loaded() {
    #[cfg(all(target_env = "gnu", not(any(target_feature = "crt-static", miri))))]
    // SAFETY: `dladdr` takes any address, and gives a C string if it succeeds. Nothing new is loaded.
    unsafe {
        let object_at = |address: *const c_void| {
            let mut info = std::mem::zeroed::<libc::Dl_info>();
            (libc::dladdr(address, &mut info) != 0).then_some(info)
        };
        let program = object_at(libc::getauxval(libc::AT_PHDR) as *const c_void);
        if let Some((own, program)) = object_at(stay_loaded as *const c_void).zip(program)
            && own.dli_fbase != program.dli_fbase
        {
            libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

/// A key for thread-local values. `at_exit` runs at the end of each thread that has set one.
pub(super) fn create_key(at_exit: extern "C" fn(*mut c_void)) -> Option<u64> {
    let mut key = 0;
    // SAFETY: `key` is a valid place for the result, and `at_exit` accepts any argument.
    (unsafe { libc::pthread_key_create(&mut key, Some(at_exit)) } == 0).then_some(key as _)
}

/// Gives this thread a value under `key`, and says whether that worked.
///
/// # Safety
/// `key` came from [`create_key`] and has not been deleted.
pub(super) unsafe fn set_key(key: u64) -> bool {
    // SAFETY: the key exists. The value only has to be other than null, and nothing reads it.
    unsafe { libc::pthread_setspecific(key as _, std::ptr::dangling()) == 0 }
}

/// # Safety
/// `key` came from [`create_key`], and is not used again.
pub(super) unsafe fn delete_key(key: u64) {
    // SAFETY: the caller gives the key up.
    unsafe { libc::pthread_key_delete(key as _) };
}
