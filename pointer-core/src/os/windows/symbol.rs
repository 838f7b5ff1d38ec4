//! Finds a C function that the program may or may not contain.

/// The function of this name and pointer type, if the program itself exports it. Use the macro in
/// an `unsafe` block, which promises that the type is the function's.
macro_rules! optional_function {
    ($name:literal: $type:ty) => {{
        use windows_sys::Win32::Foundation::FARPROC;
        use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
        let program = GetModuleHandleA(std::ptr::null());
        let address = GetProcAddress(program, concat!($name, "\0").as_ptr());
        std::mem::transmute::<FARPROC, Option<$type>>(address)
    }};
}
pub(in crate::os) use optional_function;
