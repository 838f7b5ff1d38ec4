//! Memory that C owns, and the forms that an argument can take.

use natptr::ffi::NULL;
use natptr::prelude::*;
use natptr::{ErrorKind, Result, c_library, c_struct};

use crate::{failure, own_budget};

c_struct! {
    pub struct Link { next: *mut struct Link, name: *const c_char }
}

c_library! {
    static LIBC = ["libc.so.6", "libc.dylib", "msvcrt.dll"];

    unsafe extern LIBC {
        #[link_name = "calloc"]
        unsafe fn bare_links(count: usize, size: usize) -> *mut struct Link;
        unsafe fn free(memory: *mut c_void);
        unsafe fn strlen(text: *const c_char) -> usize;
        unsafe fn time(now: *mut i64) -> i64;
        #[link_with(Ok(if cfg!(windows) { "_snprintf" } else { "snprintf" }))]
        unsafe fn snprintf(text: *mut c_char, space: usize, format: *const c_char, ...) -> i32;
    }

    #[trusted]
    unsafe extern LIBC {
        #[link_name = "calloc"]
        unsafe fn links(count: usize, size: usize) -> *mut struct Link;
        #[link_name = "free"]
        #[destructor]
        unsafe fn free_link(link: *mut struct Link);
        #[link_with(Ok(if cfg!(windows) { "_strdup" } else { "strdup" }))]
        unsafe fn strdup(text: *const c_char) -> *mut c_char;
        #[cfg(target_os = "linux")]
        static program_invocation_name: *const c_char;
    }
}

#[test]
fn a_field_keeps_its_target_after_the_view_that_set_it_is_gone() -> Result<()> {
    let (budget, _entered) = own_budget();
    let bare = unsafe { bare_links(1, Link::sizeof())? };
    let assumed =
        || unsafe { bare.as_pointer().clone().assume_capacity(1).map(|it| it.cast::<Link>()) };
    let trusted = || unsafe { Link::from_c(bare.as_ptr()?) };
    for view in [&assumed as &dyn Fn() -> Result<Link>, &trusted] {
        view()?.set_name(&BytePointer::from_string("kept")?)?;
        assert_eq!((view()?.name()?.get_string()?, budget.used_bytes()), ("kept".into(), 5));
        view()?.set_name(&BytePointer::null())?;
        assert_eq!(budget.used_bytes(), 0);
    }
    unsafe { free(&bare) }
}

#[test]
fn a_trusted_chain_is_read_without_bounds_and_ends_with_its_owner() -> Result<()> {
    let first = unsafe { links(2, Link::sizeof())?.into_owner()? };
    let name = unsafe { strdup("a b")? };
    first.clone().set_next(&first.get_pointer(1)?)?.next()?.set_name(&name)?;
    let mut read = first.next()?.name()?;
    assert_eq!((read.strlen()?, read.strcmp(&name)?.is_eq()), (3, true));
    assert_eq!(*read.set_limit(2).read()?, *b"a ");
    assert_eq!(failure(first.next()?.next()?.name()), ErrorKind::NullPointer);

    let second = first.next()?;
    first.close();
    assert_eq!(failure(second.name()), ErrorKind::Released);
    #[cfg(target_os = "linux")]
    assert!(unsafe { program_invocation_name()? }.get_string()?.contains("porting"));
    unsafe { free(&name) }
}

#[test]
fn reading_a_bare_address_names_the_type_and_the_line() {
    let (error, line) =
        (Link::from_pointer(Pointer::from_address(64)).next().unwrap_err(), line!());
    assert!(
        error.to_string().starts_with(&format!("a pointer to Link, at {}:{line}", file!())),
        "{error}"
    );
}

#[test]
fn arguments_come_as_mutable_references_strings_options_and_setter_chains() -> Result<()> {
    let (mut text, mut now) = (BytePointer::new(32)?, LongPointer::new(2)?);
    unsafe {
        assert_eq!(snprintf(&mut text, 32, &String::from("%s %d %.1f"), ("a", -2i8, 0.5f32))?, 8);
        assert_eq!(strlen(text.set_position(2))?, 6);
        assert_eq!(time(Some(now.set_position(1)))?, now.get(0)?);
        assert!(time(None::<&LongPointer>)? > 0 && time(NULL)? > 0);
    }
    Ok(())
}

#[test]
fn strtok_finds_short_and_long_tokens_in_a_trusted_string() -> Result<()> {
    let tokens = ["a".into(), "b".repeat(63), "c".repeat(64), "d".repeat(1000), "e".into()];
    let mut text = format!("{}{}\0", " ".repeat(200), tokens.join(" ")).into_bytes();
    let (mut rest, space) =
        (unsafe { BytePointer::from_c(text.as_mut_ptr())? }, BytePointer::from_c_str(c" ")?);
    for token in tokens {
        assert_eq!(rest.strtok(&space)?.unwrap().get_string()?, token);
    }
    assert!(rest.strtok(&space)?.is_none());
    Ok(())
}
