//! What crosses in a call, and which form a call takes.

use natptr::ffi::NULL;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};
use own_jar::acme::Shop::*;

fn kind_of<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[test]
fn constants_have_their_values() -> Result<()> {
    assert_eq!((CODE, SHOP_PAGE, NAME), (259, 4096, "the \"shop\"\n"));
    assert_eq!(unsafe { SAMPLE()?.price()? }, 259);
    Ok(())
}

#[test]
fn strings_cross_both_ways() -> Result<()> {
    unsafe {
        assert_eq!(shout("grüße")?, "grüße!");
        assert_eq!(shout((&String::new(),))?, "!");
        assert_eq!(shout(&BytePointer::from_string("a")?)?.get_string()?, "a!");
        assert_eq!((lookup(1)?.as_deref(), lookup(0)?), (Some("found"), None));
        assert_eq!(wide("😀")?, "😀é");
        assert_eq!(kind_of(shout("a\0b")), ErrorKind::InvalidArgument);

        let mut without_limit = BytePointer::from_string("abc")?;
        assert_eq!(shout(&*without_limit.set_limit(0))?.get_string()?, "abc!");
    }
    Ok(())
}

#[test]
fn a_result_in_an_argument_needs_mut() -> Result<()> {
    unsafe {
        let mut text = BytePointer::from_string("some")?;
        assert!(
            append(&text).unwrap_err().to_string().contains("argument 0: the call has a result")
        );
        assert_eq!(
            kind_of(shorten(&BytePointer::from_string("long")?)),
            ErrorKind::InvalidArgument
        );
        append(&mut text)?;
        assert_eq!(text.get_string()?, "some-more");

        let mut values = IntPointer::from_slice(&[1, 2])?;
        assert_eq!(kind_of(grow(&values)), ErrorKind::InvalidArgument);
        grow(&mut values)?;
        assert_eq!(*values.read()?, [1, 2, 9]);
        assert_eq!(kind_of(values.get(3)), ErrorKind::OutOfBounds);

        let mut squares = [0; 4];
        assert_eq!(kind_of(fill(&squares, 4)), ErrorKind::InvalidArgument);
        fill(&mut squares, 4)?;
        assert_eq!(squares, [0, 1, 4, 9]);
    }
    Ok(())
}

#[test]
fn arrays_and_buffers_cross() -> Result<()> {
    static IN_READ_ONLY_MEMORY: [i32; 3] = [1, 2, 3];
    unsafe {
        assert_eq!(sum(&IN_READ_ONLY_MEMORY)?, 6);
        assert_eq!(sum((&vec![1; 100_000],))?, 100_000);
        assert_eq!(sum(&[0; 0])?, 0);
        assert_eq!((halves(3)?, halves(0)?), (vec![0.0, 0.5, 1.0], vec![]));

        let mut values = IntPointer::from_slice(&[1, 2, 4, 8])?;
        assert_eq!(sum(&*values.set_position(1).set_limit(3))?, 6);
        assert_eq!(kind_of(sum(&*values.set_limit(5))), ErrorKind::OutOfBounds);
        assert_eq!(firstByte(BytePointer::from_slice(&[1, 255])?.set_position(1))?, -1);

        assert_eq!(pair()?.get(1)?, 2.5, "a value of C++ is larger than its Java type says");

        let table = PointerPointer::new(2)?;
        names(&table)?;
        assert_eq!(table.get_string(1)?.as_deref(), Some("two"));
    }
    Ok(())
}

#[test]
fn an_enum_compares_matches_and_prints() -> Result<()> {
    let grade = unsafe { opposite(Grade::Fine)? };
    assert!(matches!(grade, Grade::Poor));
    assert_eq!(
        (grade.value, grade.to_string(), Grade { value: 7 }.to_string()),
        (-1, "Poor".into(), "7".into())
    );
    Ok(())
}

#[test]
fn a_call_takes_the_most_specific_form() -> Result<()> {
    unsafe {
        let (item, gift) = (Item::new(())?, Gift::new(())?);
        assert_eq!(
            [kind(&IntPointer::new(1)?)?, kind(&Basket::new(())?)?, kind(&item)?, kind(&gift)?],
            [0, 0, 1, 2]
        );
        assert_eq!(kind(&*gift)?, 1, "as in Java, the declared type decides");
        assert_eq!([kind((1,))?, kind((1_i64,))?, kind((1.0,))?], [3, 4, 5]);
        assert_eq!((label(&item)?, label(&gift)?), (0.5, true));
        assert_eq!((priceOf(&gift)?, gift.price()?), (1000, 1000));
    }
    Ok(())
}

#[test]
fn members_have_getters_and_setters() -> Result<()> {
    unsafe {
        let item = Item::new(())?;
        item.set_price(4)?.set_marks_at(1, 20)?;
        assert_eq!((item.price()?, item.marks_at(0)?, item.marks_at(1)?), (4, 1, 20));
        assert!(item.next()?.is_null());
        set_limit(11)?;
        assert_eq!(limit()?, 11);
    }
    Ok(())
}

#[test]
fn a_position_counts_objects() -> Result<()> {
    unsafe {
        let mut items = Item::new(3_i64)?;
        for at in 0..3 {
            items.set_position(at).set_price(10 + at)?;
        }
        assert_eq!(priceOf(items.set_position(1))?, 11);
        assert_eq!(items.get_pointer(1)?.price()?, 12);
        assert_eq!(items.current_address()?, items.address() + items.sizeof()?);
        assert_eq!(kind_of(items.set_position(3).price()), ErrorKind::OutOfBounds);
        assert_eq!(kind_of(items.set_position(-1).price()), ErrorKind::OutOfBounds);
    }
    Ok(())
}

#[test]
fn an_exception_is_an_error_with_its_text() {
    let error = unsafe { fail("no such thing") }.unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Exception, "Shop.fail: no such thing".into())
    );
}

#[test]
fn a_null_or_released_pointer_is_an_error() -> Result<()> {
    unsafe {
        assert_eq!(kind_of(priceOf(NULL)), ErrorKind::NullPointer);
        assert_eq!(kind_of(priceOf(&Item::null())), ErrorKind::NullPointer);
        assert_eq!(kind_of(Item::null().price()), ErrorKind::NullPointer);
        let item = Item::new(1)?;
        item.close();
        assert_eq!(kind_of(priceOf(&item)), ErrorKind::Released);
        assert_eq!(kind_of(item.price()), ErrorKind::Released);
    }
    Ok(())
}

#[test]
fn what_is_not_bound_is_listed_with_its_reason() -> Result<()> {
    assert_eq!(unsafe { [twice(4)?, twice(-4)?] }, [8, 0]);
    let omitted: Vec<&str> = own_jar::OMITTED.lines().collect();
    assert!(
        matches!(omitted[..], [raw, with_loop]
        if raw.contains("withObject(Object): Object is not bound") && with_loop.contains("triangle(int): it is written in Java")),
        "{omitted:#?}"
    );
    Ok(())
}
