//! Finds a C function that the program may or may not contain.

/// The function of this name and pointer type, if the program or a loaded library exports it. Use
/// the macro in an `unsafe` block, which promises that the type is the function's.
macro_rules! optional_function {
    ($name:literal: $type:ty) => {{
        let address = libc::dlsym(libc::RTLD_DEFAULT, concat!($name, "\0").as_ptr().cast());
        std::mem::transmute::<*mut std::ffi::c_void, Option<$type>>(address)
    }};
}
pub(in crate::os) use optional_function;
