//! Programs that must not compile, each for a stated reason.
//!
//! A reason is an error code or one of the macros' own messages, never the compiler's wording.

use std::fs;
use std::path::Path;
use std::process::Command;

/// Each case is the body of a `main`. It must have an error, and all its errors must hold its text.
macro_rules! cases {
    ($($name:ident: $reason:literal => { $($code:tt)* })*) => {
        &[$((stringify!($name), $reason, stringify!($($code)*))),*]
    };
}

const CASES: &[(&str, &str, &str)] = cases! {
    guard_outlives_its_handle: "[E0505]" => {
        let guard = pointer.read()?;
        drop(pointer);
        drop(guard);
    }
    slice_outlives_its_guard: "[E0597]" => {
        let slice: &[i32] = { let guard = pointer.read_owned()?; &guard };
        drop(slice.first());
    }
    handle_changes_under_its_guard: "[E0502]" => {
        let guard = pointer.write()?;
        pointer.deallocate();
        drop(guard);
    }
    write_through_a_read_guard: "[E0594]" => {
        pointer.read()?[0] = 1;
    }
    two_mutable_slices_from_one_guard: "[E0499]" => {
        let mut guard = pointer.write()?;
        std::mem::swap(&mut &mut guard[..], &mut &mut guard[..]);
    }
    write_guard_is_cloned: "[E0277]" => {
        fn cloned(_: impl Clone) {}
        cloned(pointer.write_owned()?);
    }
    scope_leaves_its_thread: "[E0277]" => {
        sent(PointerScope::open());
    }
    entered_budget_leaves_its_thread: "[E0277]" => {
        sent(Budget::root().enter());
    }
    element_with_invalid_values: "[E0277]" => {
        pointer.cast::<Pointer<bool>>();
    }
    element_that_is_a_reference: "[E0277]" => {
        pointer.cast::<Pointer<&'static u8>>();
    }
    bounds_assumed_without_unsafe: "[E0133]" => {
        pointer.assume_capacity(9)?;
    }
    memory_adopted_without_unsafe: "[E0133]" => {
        pointer.with_deallocator(natptr::CustomDeallocator::new(|| ()))?;
    }
    address_called_without_unsafe: "[E0133]" => {
        FunctionPointer::<unsafe extern "C" fn()>::from_address(1).call()?;
    }
    callback_borrows_a_local: "[E0373]" => {
        FunctionPointer::<unsafe extern "C" fn()>::new((), || pointer.close())?;
    }
    callback_is_not_thread_safe: "[E0277]" => {
        let cell = std::cell::Cell::new(0);
        FunctionPointer::<unsafe extern "C" fn()>::new((), move || cell.set(1))?;
    }

    padding_between_fields: "`S` has implicit padding: 3 bytes at offset 1" => {
        c_struct! { struct S { a: u8, b: u32 } }
    }
    padding_at_the_end: "`S` has implicit padding" => {
        c_struct! { struct S { a: u32, b: u8 } }
    }
    padding_from_alignment: "`S` has implicit padding" => {
        c_struct! { #[repr(align(16))] struct S { a: u32 } }
    }
    padding_in_an_inline_struct: "`S` has implicit padding" => {
        c_struct! { union S { inner: struct { a: u8, b: u32 }, whole: u64 } }
    }
    padding_that_c_lacks: "`S` is not what C" => {
        c_struct! { struct S { a: u32, _: [u8; 4], b: u32 } }
    }
    padding_in_a_union: "a union has no padding" => {
        c_struct! { union S { a: u32, _: [u8; 64] } }
    }
    conditional_field: "a field cannot have `#[cfg]`" => {
        c_struct! { struct S { a: u32, #[cfg(windows)] b: u32 } }
    }
    padding_with_assert_redefined: "`S` has implicit padding" => {
        macro_rules! assert { ($($any:tt)*) => {}; }
        c_struct! { struct S { a: u8, b: u32 } }
    }
    union_bytes_with_u8_redefined: "[E0308]" => {
        type u8 = bool;
        c_struct! { union S { a: u16 } }
        let _: [bool; 2] = S::try_default()?.get(0)?.bytes;
    }
    opaque_byte_with_u8_redefined: "[E0308]" => {
        type u8 = bool;
        c_struct! { struct S; }
        let _: bool = pointer.cast::<S>().get(0)?.0;
    }
    field_that_is_not_pod: "[E0277]" => {
        c_struct! { struct S { a: char } }
    }
    padding_that_is_not_pod: "[E0277]" => {
        c_struct! { struct S { a: u8, _: [std::num::NonZeroU8; 1], b: u16 } }
    }
    union_member_that_is_not_pod: "[E0277]" => {
        c_struct! { union S { a: u32, b: char } }
    }
    enum_that_is_not_pod: "[E0277]" => {
        c_struct! { enum E: bool { NO = false } }
    }
    enum_swapped_for_a_padded_type: "error" => {
        #[derive(Clone, Copy, PartialEq)]
        #[repr(C, align(8))]
        struct E(u32);
        c_struct! { #[cfg_attr(all(), cfg(any()))] enum E: u32 {} }
    }
    runtime_without_its_checks: "`S` has implicit padding" => {
        mod false_runtime {
            pub use natptr::*;
            pub mod __internal {
                pub use natptr::__internal::*;
                pub const fn assert_element<T>() {}
                pub const fn layout_of_element<T>() -> std::alloc::Layout { std::alloc::Layout::new::<T>() }
                pub const fn check_no_padding(_: &str, _: &[std::alloc::Layout], _: std::alloc::Layout) {}
            }
        }
        natptr::__internal::c_struct! { false_runtime struct S { a: u8, b: u32 } }
    }
    layout_that_differs: "`S` does not have the size 8" => {
        c_struct! { #[layout(size = 8, align = 4)] struct S { a: u32 } }
    }
    placed_field_past_the_end: "`a` does not fit in `S`" => {
        c_struct! { #[layout(size = 4, align = 1)] struct S { #[offset(1)] a: u32 } }
    }
    library_where_unsafe_is_forbidden: "`unsafe extern` block" => {
        #[forbid(unsafe_code)]
        mod strict { natptr::c_library! { static C = ["c"]; unsafe extern C { safe fn abort(); } } }
    }
    wrong_argument: "is no argument for this C parameter" => {
        c_library! { static C = ["c"]; unsafe extern C { unsafe fn free(memory: *mut c_void); } }
        unsafe { free(pointer)? };
    }
    trusted_without_unsafe: "[E0133]" => {
        IntPointer::from_c(&1)?;
    }
    field_set_to_another_type: "[E0277]" => {
        c_struct! { struct S { a: *mut f64 } }
        S::try_default()?.set_a(&pointer)?;
    }

    safe_fn_with_a_pointer: "a `safe fn` takes only numbers" => {
        c_library! { static C = ["c"]; unsafe extern C { safe fn free(memory: *mut c_void); } }
    }
    safe_fn_with_a_callback: "a `safe fn` takes only numbers" => {
        c_struct! { type Hook = fn(); }
        c_library! { static C = ["c"]; unsafe extern C { safe fn atexit(hook: fn Hook); } }
    }
    fn_that_is_neither_safe_nor_unsafe: "expected `safe fn` or `unsafe fn`" => {
        c_library! { static C = ["c"]; unsafe extern C { fn abort(); } }
    }
    library_without_unsafe: "`unsafe extern NAME { .. }`" => {
        c_library! { static C = ["c"]; }
    }
    unsafe_fn_called_without_unsafe: "[E0133]" => {
        c_library! { static C = ["c"]; unsafe extern C { unsafe fn free(memory: *mut c_void); } }
        free(&pointer)?;
    }
};

const DEVICE_CASES: &[(&str, &str, &str)] = cases! {
    device_memory_is_read: "[E0599]" => {
        natptr::cuda::DevicePointer::<i32>::null().get(0)?;
    }
    device_memory_is_borrowed: "[E0599]" => {
        natptr::cuda::DevicePointer::<i32>::null().write()?;
    }
    copy_between_element_types: "[E0271]" => {
        natptr::cuda::DevicePointer::<f32>::null().copy_from(&pointer)?;
    }
    context_leaves_its_thread: "[E0277]" => {
        sent(natptr::cuda::Device::new(0)?.enter()?);
    }
    binary_image_without_unsafe: "[E0133]" => {
        natptr::cuda::Image::from_binary(&[]);
    }
};

fn all_cases() -> impl Iterator<Item = &'static (&'static str, &'static str, &'static str)> {
    CASES.iter().chain(DEVICE_CASES.iter().filter(|_| cfg!(feature = "cuda")))
}

fn program(body: &str) -> String {
    format!(
        "#![allow(warnings)]
        use natptr::{{c_library, c_struct, prelude::*}};
        fn sent(_: impl Send) {{}}
        fn main() -> natptr::Result<()> {{ let mut pointer = IntPointer::new(1)?; {body} Ok(()) }}"
    )
}

/// Checks every program as a binary of one package, and returns the errors, one to a line.
fn compile(programs: impl Iterator<Item = (&'static str, String)>) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"));
    let package = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-fail");
    _ = fs::remove_dir_all(package.join("src"));
    fs::create_dir_all(package.join("src/bin")).unwrap();
    let features: &[&str] = if cfg!(feature = "cuda") { &["cuda"] } else { &[] };
    let manifest = format!(
        "package = {{ name = 'cases', edition = '2024' }}
        dependencies.natptr = {{ path = {source:?}, default-features = false, features = {features:?} }}
        [workspace]"
    );
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::copy(source.join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    for (name, text) in programs {
        fs::write(package.join(format!("src/bin/{name}.rs")), text).unwrap();
    }
    let output = Command::new(env!("CARGO"))
        .args(["check", "--bins", "--offline", "--keep-going", "--message-format=short"])
        .args(["--color=never", "--target-dir=target"])
        .current_dir(package)
        .output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[test]
fn each_case_fails_for_its_own_reason() {
    let control = ("control", program("sent((pointer.write()?, PointerScope::open().handle()));"));
    let output =
        compile(all_cases().map(|(name, _, body)| (*name, program(body))).chain([control]));
    let errors_of = |name: &str| {
        let file = format!("src/bin/{name}.rs:");
        output.lines().filter(|line| line.starts_with(&file)).collect::<Vec<_>>()
    };
    let is_wrong = |(name, reason, _): &&(&str, &str, &str)| {
        let errors = errors_of(name);
        errors.is_empty() || errors.iter().any(|error| !error.contains(reason))
    };
    let wrong: Vec<_> = all_cases().filter(is_wrong).map(|(name, ..)| name).collect();
    assert!(wrong.is_empty() && errors_of("control").is_empty(), "{output}\nwrong: {wrong:?}");
}
