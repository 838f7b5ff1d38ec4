//! Strings, C's string functions, and arrays of pointers.

use std::cmp::Ordering::{Equal, Greater, Less};

use natptr::prelude::*;
use natptr::{Charset, ErrorKind, Result};

use crate::{failure, own_budget};

fn text(text: &str) -> BytePointer {
    BytePointer::from_string(text).unwrap()
}

fn rest(found: Option<BytePointer>) -> Option<String> {
    found.map(|pointer| pointer.get_string().unwrap())
}

#[test]
fn each_encoding_has_its_own_units() -> Result<()> {
    assert_eq!(text("a😀").get_string_bytes()?, [0x61, 0xf0, 0x9f, 0x98, 0x80]);
    assert_eq!(CharPointer::from_string("a😀")?.get_string_chars()?, [0x61, 0xd83d, 0xde00]);
    let mut points = IntPointer::from_string("a😀")?;
    assert_eq!(points.set_limit(0).get_string_code_points()?, [0x61, 0x1f600]);
    assert_eq!(points.get_string()?, "a😀");
    Ok(())
}

#[test]
fn malformed_text_is_replaced_as_in_java() -> Result<()> {
    assert_eq!(
        BytePointer::from_slice(b"\xed\xa0\x80a\xed\xa0")?.get_string()?,
        "\u{fffd}a\u{fffd}"
    );
    assert_eq!(CharPointer::from_slice(&[0xd83d, 0x61])?.get_string()?, "?a");
    assert_eq!(IntPointer::from_slice(&[0xd83d, 0xde00])?.get_string()?, "😀");
    for point in [-1, 0x11_0000] {
        assert_eq!(
            failure(IntPointer::from_slice(&[point])?.get_string()),
            ErrorKind::InvalidArgument
        );
    }
    Ok(())
}

#[test]
fn charsets_encode_and_decode() -> Result<()> {
    for (name, bytes, back) in [
        ("utf-8", &b"\xc3\xa9\xe2\x82\xac"[..], "é€"),
        ("US-ASCII", b"??", "??"),
        ("ISO-8859-1", b"\xe9?", "é?"),
        ("UTF-16", b"\xfe\xff\0\xe9\x20\xac", "é€"),
        ("UTF-16BE", b"\0\xe9\x20\xac", "é€"),
        ("UTF-16LE", b"\xe9\0\xac\x20", "é€"),
    ] {
        let charset = name.parse()?;
        let mut pointer = BytePointer::from_string_with("é€", charset)?;
        assert_eq!(
            (pointer.to_vec()?, pointer.get_string_with(charset)?),
            (bytes.into(), back.into())
        );
        assert_eq!(pointer.put_string_with("z", charset)?.get_string_with(charset)?, "z");
    }
    let marked = BytePointer::from_slice(b"\xff\xfea\0b")?;
    assert_eq!(marked.get_string_with(Charset::Utf16)?, "a\u{fffd}");
    assert_eq!(marked.get_string_with(Charset::Ascii)?, "\u{fffd}\u{fffd}a\0b");
    assert_eq!(failure("EBCDIC".parse::<Charset>()), ErrorKind::Unsupported);
    Ok(())
}

#[test]
fn a_string_never_leaves_its_allocation() -> Result<()> {
    let mut open = BytePointer::from_slice(b"abc")?;
    open.set_limit(0);
    let other = text("x");
    for result in [
        open.get_string().map(drop),
        open.to_c_string().map(drop),
        open.strlen().map(drop),
        open.strchr(b'z').map(drop),
        other.strstr(&open).map(drop),
        open.strcat(&other).map(drop),
        open.strcpy(&text("xyz")).map(drop),
        open.strncpy(&other, usize::MAX).map(drop),
        open.strxfrm(&text("xyz"), 9).map(drop),
        open.clone().strtok(&other).map(drop),
        open.clone().put_string("xyz").map(drop),
        unsafe { open.clone().assume_string().map(drop) },
    ] {
        assert_eq!(failure(result), ErrorKind::OutOfBounds);
    }
    assert_eq!(open.strncmp(&text("abcd"), 3)?, Equal);
    assert_eq!(open.set_limit(3).get_string()?, "abc");

    let half_a_terminator: CharPointer = BytePointer::from_slice(b"a\0\0")?.set_limit(0).cast();
    assert_eq!(failure(half_a_terminator.get_string()), ErrorKind::OutOfBounds);
    assert_eq!(failure(BytePointer::null().get_string()), ErrorKind::NullPointer);
    Ok(())
}

#[test]
fn c_strings_go_in_and_out() -> Result<()> {
    let mut pointer = BytePointer::from_c_str(c"a\xffc")?;
    assert_eq!(pointer.to_c_string()?.as_c_str(), c"a\xffc");
    assert_eq!(
        pointer.set_position(1).put_c_str(c"z")?.set_position(0).to_c_string()?.as_c_str(),
        c"az"
    );
    Ok(())
}

#[test]
fn a_string_from_c_is_read_only_once_it_is_vouched_for() -> Result<()> {
    let wide = [0x68u16, 0x100, 0, 0x21];
    let mut bare = CharPointer::from_ptr(wide.as_ptr());
    assert_eq!(failure(bare.get_string()), ErrorKind::Inaccessible);
    assert_eq!(unsafe { bare.set_position(1).assume_string()? }.get_string()?, "Ā");
    assert_eq!(
        (bare.limit(), bare.capacity(), failure(bare.get(2))),
        (2, 3, ErrorKind::OutOfBounds)
    );
    assert_eq!(
        failure(unsafe { BytePointer::null().assume_string().map(drop) }),
        ErrorKind::NullPointer
    );
    Ok(())
}

#[test]
fn searches_and_comparisons_agree_with_c() -> Result<()> {
    let (banana, an) = (text("banana"), text("an"));
    assert_eq!(rest(banana.strrchr(b'n')?).as_deref(), Some("na"));
    assert_eq!(banana.strrchr(0)?.unwrap().address(), banana.address() + 6);
    assert_eq!(rest(banana.strpbrk(&text("xn"))?).as_deref(), Some("nana"));
    assert_eq!((rest(banana.strpbrk(&text("x"))?), rest(banana.strrchr(b'x')?)), (None, None));
    assert_eq!((banana.strspn(&text("ab"))?, banana.strcspn(&an)?, an.strspn(&banana)?), (2, 1, 2));
    assert_eq!(
        (banana.strncmp(&text("band"), 3)?, banana.strncmp(&text("band"), 4)?),
        (Equal, Less)
    );
    assert_eq!((text("é").strcmp(&an)?, an.strcoll(&banana)?), (Greater, Less));
    assert_eq!(BytePointer::strerror(libc::ENOENT)?.get_string()?, "No such file or directory");
    assert!(BytePointer::strerror(-5)?.get_string()?.contains("error"));
    Ok(())
}

#[test]
fn copies_agree_with_c_and_may_overlap() -> Result<()> {
    let target = BytePointer::from_slice(b"........")?;
    assert_eq!(target.strncpy(&text("abc"), 2)?.to_vec()?, b"ab......");
    assert_eq!(target.strncpy(&text("x"), 3)?.to_vec()?, b"x\0\0.....");
    assert_eq!(target.strcpy(&text("abc"))?.strcat(&target)?.to_vec()?, b"abcabc\0.");
    assert_eq!(target.strncat(&text("de"), 1)?.to_vec()?, b"abcabcd\0");
    assert_eq!((target.strxfrm(&text("key"), 3)?, target.strlen()?), (3, 7));
    assert_eq!((target.strxfrm(&text("key"), 4)?, target.to_vec()?), (3, b"key\0bcd\0".into()));
    Ok(())
}

#[test]
fn strtok_skips_runs_of_delimiters_and_then_stays_at_the_end() -> Result<()> {
    let (mut line, delimiters) = (text(", ab,c ,"), text(", "));
    for expected in [Some("ab"), Some("c"), None, None] {
        assert_eq!(rest(line.strtok(&delimiters)?).as_deref(), expected);
    }
    assert_eq!(line.set_position(0).to_vec()?, b", ab\0c\0,");
    Ok(())
}

#[test]
fn wide_values_need_no_alignment_but_stay_in_bounds() -> Result<()> {
    let bytes = BytePointer::new(9)?;
    assert_eq!(bytes.put_double(1, 0.1)?.get_long(1)?, 0.1f64.to_bits() as i64);
    assert_eq!(bytes.put_signed(0, -2)?.get_unsigned(0)?, 254);
    assert_eq!(failure(bytes.put_long(2, 0)), ErrorKind::OutOfBounds);
    let target = bytes.put_pointer_value(1, &text("kept"))?.get_pointer_value(1)?;
    assert_eq!(target.cast::<BytePointer>().get_string()?, "kept");
    Ok(())
}

#[test]
fn a_string_array_takes_its_strings_along() -> Result<()> {
    let (budget, _entered) = own_budget();
    let mut names = PointerPointer::from_strings(["one", "two"])?;
    names.set_position(1).put_string(["three"])?;
    assert_eq!(names.get_string(0)?.as_deref(), Some("three"));
    assert_eq!(budget.used_bytes(), 16 + 4 + 6);
    names.close();
    budget.check_leaks()
}

#[test]
fn rows_are_copied_with_their_own_bounds() -> Result<()> {
    let rows = PointerPointer::from_slices(&[vec![1.5f32], vec![2.5, 3.5]])?;
    assert_eq!(rows.get_as::<FloatPointer>(1)?.get(1)?, 3.5);
    assert_eq!(failure(rows.get_as::<FloatPointer>(0)?.get(1)), ErrorKind::OutOfBounds);
    Ok(())
}

#[test]
fn a_failed_array_leaves_nothing_behind_even_in_a_scope() -> Result<()> {
    let (budget, _entered) = own_budget();
    let _scope = PointerScope::open();
    let names = PointerPointer::from_strings(["old"])?;
    budget.set_limit(Some(40));
    assert_eq!(
        failure(PointerPointer::from_strings(["fits", "does not fit"])),
        ErrorKind::LimitExceeded
    );
    assert_eq!(failure(names.put_string(["one", "two"])), ErrorKind::OutOfBounds);
    assert_eq!(failure(names.put_slices(&[[0u8; 64]])), ErrorKind::LimitExceeded);
    assert_eq!((names.get_string(0)?.as_deref(), budget.used_bytes()), (Some("old"), 12));
    Ok(())
}
