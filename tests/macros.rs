//! `c_struct!` and `c_library!` against the real C library.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, missing_docs)]

use std::ffi::{c_long, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use natptr::ffi::{NULL, Status};
use natptr::prelude::*;
use natptr::{Error, ErrorKind, Result, c_library, c_struct};

c_struct! {
    pub enum Mode: u32 { MODE_OFF = 0, MODE_ON = 1, MODE_ALSO_ON = 1, MODE_FAST = 4 }
    pub struct Inner { id: u16, _: [u8; 6], data: *mut f32 }
    pub union Number { integer: i64, single: f32, inner: struct Inner }
    #[repr(align(32))]
    pub struct Wide { lanes: [f32; 8] }
    pub struct FILE;
    pub type Compare = fn(left: *const c_void, right: *const c_void) -> i32;
    pub type CompareWith = fn(left: *const c_void, right: *const c_void, user: *mut c_void) -> i32;

    pub struct Outer {
        r#type: Mode,
        limit: u32,
        inner: struct Inner,
        items: [struct Inner; 2],
        grid: [[u32; 3]; 2],
        name: [c_char; 8],
        slots: [*mut c_void; 2],
        next: *mut struct Outer,
        compare: fn Compare,
        number: struct Number,
        handle: union { fd: i32, win32: struct { object: *mut c_void, name: *const c_char } },
        _: union { low: u8, whole: u64 },
        #[name = "renamed"]
        oddName: u64,
    }

    pub struct div_t { quot: i32, rem: i32 }
    pub struct Complex { re: f64, im: f64 }
    pub struct Mixed { narrow: f32, _: [u8; 4], wide: f64 }
    pub struct timespec { tv_sec: i64, tv_nsec: i64 }
    pub enum Errno: i32 { OK = 0 }
    #[cfg(any())]
    pub struct LeftOut { missing: NoSuchType }
}

impl Status for Errno {
    type Success = ();

    fn check(self, function: &'static str) -> Result<()> {
        if self == OK { Ok(()) } else { Err(Error::status(function, self.0.into(), "errno", "")) }
    }
}

c_library! {
    static LIBC = ["libnothing.so.0", "libc.so.6", "libc.dylib", "msvcrt.dll"];
    static LIBM = ["libm.so.6", "libm.dylib", "ucrtbase.dll"];
    static MISSING = ["libnatptr-missing.so.2", "libnatptr-missing.so"];

    unsafe extern LIBC {
        safe fn div(numerator: i32, denominator: i32) -> struct div_t;
        safe fn clock_gettime(clock: i32, now: &mut struct timespec) -> i32;
        #[link_name = "strerror"]
        safe fn describe(code: i32) -> &'static CStr;
        safe fn no_such_function();
        unsafe fn strtol(text: *const c_char, end: *mut *mut c_char, base: i32) -> c_long;
        unsafe fn posix_memalign(memory: *mut *mut c_void, align: usize, size: usize) -> status Errno;
        unsafe fn memset(target: *mut c_void, byte: i32, size: usize) -> *mut c_void;
        #[link_name = "memset"]
        unsafe fn fill_time(time: *mut struct timespec, byte: i32, size: usize) -> *mut c_void;
        unsafe fn qsort(base: *mut c_void, count: usize, size: usize, compare: fn Compare);
        unsafe fn qsort_r(base: *mut c_void, count: usize, size: usize, compare: fn CompareWith, user: *mut c_void);
        unsafe fn tmpfile() -> *mut struct FILE;
        unsafe fn fclose(file: *mut struct FILE) -> i32;
        #[link_with(Ok("abs"))]
        safe fn magnitude(value: i32) -> i32;
    }

    unsafe extern LIBM {
        #[link_with(Ok(if cfg!(windows) { "_cabs" } else { "cabs" }))]
        unsafe fn cabs(value: struct Complex) -> f64;
        // Two floats travel in two vector registers, exactly as this struct must.
        #[link_name = "fdimf"]
        unsafe fn difference(value: struct Mixed) -> f32;
    }

    unsafe extern MISSING {
        safe fn anything();
    }
}

#[test]
fn every_kind_of_field_round_trips() -> Result<()> {
    let mut outer = Outer::try_default()?;
    outer.set_type(MODE_ON | MODE_FAST)?.set_limit_(9)?.set_grid(&[1, 2, 3, 4])?.set_renamed(7)?;
    outer.set_name(b"abc")?.set_whole(0x0102)?.set_handle_fd(-1)?;
    outer.items()?.set_position(1).set_id(5)?;
    outer.number()?.set_single(1.0)?;

    assert_eq!(format!("{:?} {:?}", outer.type_()?, MODE_ALSO_ON), "Mode(5) MODE_ON");
    assert_eq!((outer.limit_()?, outer.limit(), outer.low()?, outer.renamed()?), (9, 1, 2, 7));
    assert_eq!(outer.grid()?.to_vec()?, [1, 2, 3, 4, 0, 0]);
    assert_eq!((outer.name()?.get(2)?, outer.name()?.capacity()), (b'c', 8));
    assert_eq!((outer.get(0)?.items[1].id, outer.number()?.integer()?), (5, 0x3f80_0000));
    assert_eq!(outer.handle_win32_object()?.address(), 0xffff_ffff);
    assert_eq!(outer.set_grid(&[0; 7]).unwrap_err().kind(), ErrorKind::OutOfBounds);
    Ok(())
}

#[test]
fn layouts_are_those_of_c() -> Result<()> {
    assert_eq!((Outer::sizeof(), Number::sizeof(), Outer::null().sizeof()), (168, 16, 168));
    assert_eq!((Outer::offsetof("handle_fd")?, Outer::offsetof("handle_win32_name")?), (136, 144));
    assert_eq!(Outer::offsetof("nope").unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(Wide::new(1)?.address() % 32, 0);
    Ok(())
}

#[test]
fn copying_a_nested_struct_copies_its_targets() -> Result<()> {
    let mut outer = Outer::try_default()?;
    outer.set_inner(Inner::try_default()?.set_data(&FloatPointer::from_slice(&[2.5])?)?)?;
    outer.slots()?.put(1, &IntPointer::from_slice(&[8])?)?;
    assert_eq!(outer.inner()?.data()?.get(0)?, 2.5);
    assert_eq!(outer.slots()?.get_as::<IntPointer>(1)?.get(0)?, 8);
    Ok(())
}

#[test]
fn an_overwritten_pointer_field_gives_no_access() -> Result<()> {
    let mut inner = Inner::try_default()?;
    inner.set_data(&FloatPointer::new(1)?)?;
    inner.get_pointer_as::<SizeTPointer>(1)?.put(0, 0x1000)?;
    assert_eq!(inner.data()?.address(), 0x1000);
    assert_eq!(inner.data()?.get(0).unwrap_err().kind(), ErrorKind::Inaccessible);
    Ok(())
}

#[test]
fn a_struct_that_points_to_itself_is_still_freed() -> Result<()> {
    let budget = Budget::root().child("self");
    let mut outer = Outer::new_in(1, &budget)?;
    let alias = outer.clone();
    outer.set_next(&alias)?.set_renamed(3)?;
    assert_eq!(outer.next()?.next()?.renamed()?, 3);
    drop((outer, alias));
    budget.check_leaks()
}

#[test]
fn structs_pass_and_return_by_value() -> Result<()> {
    let result = div(17, 5)?;
    assert_eq!((result.quot()?, result.rem()?), (3, 2));
    assert_eq!(unsafe { cabs(Complex::try_default()?.set_re(3.0)?.set_im(4.0)?)? }, 5.0);
    Ok(())
}

#[test]
#[cfg_attr(
    not(all(unix, target_arch = "x86_64")),
    ignore = "only System V's convention passes this struct as two floats"
)]
fn padding_does_not_change_the_registers_of_a_struct() -> Result<()> {
    // With its padding sent as integers, `narrow` would not reach a vector register.
    let mut mixed = Mixed::try_default()?;
    mixed.set_narrow(9.0)?.set_wide(f64::from_bits(2f32.to_bits().into()))?;
    assert_eq!(unsafe { difference(&mixed)? }, 7.0);
    Ok(())
}

#[test]
#[cfg_attr(windows, ignore = "calls POSIX functions")]
fn out_parameters_take_views_values_and_handles() -> Result<()> {
    let now = timespec::try_default()?;
    assert_eq!(clock_gettime(0, &now)?, 0);
    assert!(now.tv_sec()? > 1_000_000_000);
    assert_eq!(clock_gettime(0, &timespec::new(0)?).unwrap_err().kind(), ErrorKind::OutOfBounds);

    let text = BytePointer::from_slice(b"42x\0")?;
    let mut end = text.clone();
    assert_eq!(unsafe { strtol(&text, &mut end, 10)? }, 42);
    assert_eq!(end.get(0)?, b'x');
    assert_eq!(unsafe { strtol("ff", NULL, 16)? + strtol(c"1", NULL, 10)? }, 256);

    let mut memory = Pointer::<natptr::Void>::null();
    let refused = unsafe { posix_memalign(&mut memory, 3, 8) }.unwrap_err();
    assert_eq!((refused.status_code(), memory.is_null()), (Some(22), true));
    unsafe { posix_memalign(&mut memory, 64, 8)? };
    assert!(!memory.is_null());
    unsafe { memory.with_destructor(libc::free) }.map(drop)
}

#[test]
#[cfg_attr(windows, ignore = "calls POSIX functions")]
fn a_table_stays_a_table_behind_a_setter_unless_it_is_null() -> Result<()> {
    let mut table = PointerPointer::new(2)?;
    unsafe { posix_memalign(table.set_position(1), 64, 8)? };
    let memory: Pointer = table.set_position(0).get_as(1)?;
    assert!(!memory.is_null() && table.capacity() == 2);

    let mut replaced = PointerPointer::null();
    unsafe { posix_memalign(&mut replaced, 64, 8)? };
    unsafe { replaced.with_destructor(libc::free)? };
    unsafe { memory.with_destructor(libc::free) }.map(drop)
}

#[test]
fn enums_combine_and_raw_structs_print() {
    assert_eq!(((MODE_ON | MODE_FAST) & MODE_FAST, MODE_ON & MODE_FAST), (MODE_FAST, MODE_OFF));
    let zero: div_t_raw = natptr::bytemuck::Zeroable::zeroed();
    assert_eq!(format!("{:?}", div_t_raw { quot: 7, ..zero }), "div_t_raw { quot: 7, rem: 0 }");
}

#[test]
fn bad_arguments_never_reach_c() -> Result<()> {
    let kind = |pointer: &BytePointer| unsafe { memset(pointer, 1, 1) }.unwrap_err().kind();
    let mut bytes = BytePointer::new(4)?;
    let guard = bytes.read()?;
    assert_eq!(kind(&bytes), ErrorKind::Borrowed);
    drop(guard);
    assert_eq!(kind(bytes.set_position(5)), ErrorKind::OutOfBounds);
    bytes.close();
    assert_eq!(kind(&bytes), ErrorKind::Released);

    let short = timespec::cast_from(&BytePointer::new(15)?);
    let error = unsafe { fill_time(&short, 0, 16) }.unwrap_err();
    assert!(error.to_string().starts_with("fill_time(time): 16 bytes"), "{error}");
    assert_eq!(
        unsafe { strtol("1\x002", NULL, 10) }.unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    Ok(())
}

#[test]
fn a_missing_library_or_symbol_fails_only_its_own_calls() -> Result<()> {
    let error = anything().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LibraryNotFound);
    assert!(error.to_string().contains("libnatptr-missing.so.2 ("), "{error}");
    assert!(std::error::Error::source(&error).is_some());
    let error = no_such_function().unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("{} has no symbol no_such_function", LIBC.load()?.display())
    );
    assert_eq!(magnitude(-3)?, 3);
    assert_eq!(describe(libc::ENOENT)?, c"No such file or directory");
    assert_eq!(unsafe { fclose(&tmpfile()?)? }, 0);
    Ok(())
}

#[test]
fn a_library_loads_from_a_given_path_once() -> Result<()> {
    c_library! {
        static RENAMED = ["libnatptr-missing.so"];
        unsafe extern RENAMED {
            safe fn cbrt(value: f64) -> f64;
        }
    }
    assert!(cbrt(8.0).is_err());
    unsafe { RENAMED.load_from(LIBM.load()?)? };
    assert_eq!(cbrt(8.0)?, 2.0);
    assert!(unsafe { RENAMED.load_from(LIBC.load()?) }.is_err());
    Ok(())
}

fn compare_ints(left: *const c_void, right: *const c_void) -> i32 {
    unsafe { left.cast::<i32>().read().cmp(&right.cast::<i32>().read()) as i32 }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "calls Linux's qsort_r")]
fn c_calls_closures_with_and_without_user_data() -> Result<()> {
    let values = IntPointer::from_slice(&[3, 1, 2])?;
    unsafe { qsort(&values, 3, 4, &Compare::new(0, compare_ints)?)? };
    assert_eq!(values.to_vec()?, [1, 2, 3]);

    let calls = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&calls);
    let descending = CompareWith::with_user_data::<2>(0, move |left, right, _| {
        counted.fetch_add(1, Relaxed);
        compare_ints(right, left)
    })?;
    let mut plain = [1, 2, 3];
    unsafe { qsort_r(&mut plain, 3, 4, &descending, &descending.user_data()?)? };
    assert_eq!(plain, [3, 2, 1]);
    assert!(calls.load(Relaxed) >= 2);
    descending.close();
    assert_eq!(Arc::strong_count(&calls), 1, "the closure is dropped at release");
    assert!(CompareWith::with_user_data::<0>(0, |_, _, _| 0).is_err());
    Ok(())
}

#[test]
fn a_field_keeps_its_callback() -> Result<()> {
    let mut outer = Outer::try_default()?;
    outer.set_compare(&Compare::new(0, |_, _| 11)?)?;
    assert_eq!(unsafe { outer.compare()?.call(std::ptr::null(), std::ptr::null())? }, 11);
    Ok(())
}

#[test]
fn a_function_is_called_by_address() -> Result<()> {
    type Abs = FunctionPointer<unsafe extern "C" fn(i32) -> i32>;
    let by_address = Abs::from_address(LIBC.symbol("abs")?.addr().get());
    assert_eq!(unsafe { by_address.call(-4)? + Abs::from_fn(libc::abs).call(-1)? }, 5);
    assert_eq!(unsafe { Abs::null().call(1) }.unwrap_err().kind(), ErrorKind::NullPointer);
    Ok(())
}

#[test]
fn long_has_the_platforms_width_and_char_is_a_byte_everywhere() -> Result<()> {
    c_struct! {
        pub struct Counts { first: c_long, second: c_long, text: [c_char; 8] }
    }
    c_library! {
        unsafe extern LIBC {
            #[link_name = "memcpy"]
            unsafe fn copy_longs(to: *mut c_long, from: *const c_long, bytes: usize) -> *mut c_void;
            safe fn labs(value: c_long) -> c_long;
        }
    }
    let long = if cfg!(windows) { 4 } else { 8 };
    assert_eq!((CLongPointer::null().sizeof(), Counts::offsetof("text")?), (long, 2 * long));
    let (from, to) =
        (CLongPointer::from_slice(&[(-5).into(), c_long::MAX.into()])?, CLongPointer::new(2)?);
    unsafe { copy_longs(&to, &from, 2 * long)? };
    assert_eq!((labs(to.get(0)?.into())?, to.get(1)?.0), (5, c_long::MAX));

    let mut counts = Counts::try_default()?;
    assert_eq!(counts.set_text("é".as_bytes())?.text()?.get_string()?, "é");
    assert_eq!(counts.get(0)?.text[0], 0xc3_u8);
    Ok(())
}
