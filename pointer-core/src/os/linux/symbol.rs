//! Finds a C function that the program may or may not contain.

/// The function of this name and pointer type, if it is linked in or loaded. Use it in an `unsafe`
/// block, which promises that the type is the function's.
///
/// `dlsym` sees only shared libraries. A weak reference also finds a function that was linked in
/// statically, and stable Rust can make one only in assembly.
macro_rules! optional_function {
    ($name:literal: $type:ty) => {{
        let linked: *mut std::ffi::c_void;
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            concat!(".weak ", $name),
            concat!("mov {0}, qword ptr [rip + ", $name, "@GOTPCREL]"),
            out(reg) linked,
            options(nostack, preserves_flags, readonly),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            concat!(".weak ", $name),
            concat!("adrp {0}, :got:", $name),
            concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
            out(reg) linked,
            options(nostack, preserves_flags, readonly),
        );
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            linked = std::ptr::null_mut();
        }
        let loaded = || libc::dlsym(libc::RTLD_DEFAULT, concat!($name, "\0").as_ptr().cast());
        let address = if linked.is_null() { loaded() } else { linked };
        std::mem::transmute::<*mut std::ffi::c_void, Option<$type>>(address)
    }};
}
pub(in crate::os) use optional_function;
