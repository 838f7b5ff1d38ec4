//! When C++ objects are freed, and what keeps them alive.

use natptr::prelude::*;
use natptr::{ErrorKind, Result};
use own_jar::acme::Shop::*;

#[test]
fn an_object_is_a_pointer_like_any_other() -> Result<()> {
    let tenant = Budget::root().child("like any other");
    let _entered = tenant.enter();
    unsafe {
        let scope = PointerScope::open();
        let (scratch, kept) = (Item::new(1)?, Item::new(2)?.doubled()?);
        kept.retain_reference();
        assert_eq!((scratch.reference_count(), kept.reference_count(), alive()?), (1, 2, 3));
        assert_eq!(tenant.used_bytes(), 3 * kept.sizeof()? as u64);
        drop(scope);
        assert!(scratch.is_null());
        assert_eq!((kept.price()?, alive()?), (4, 1));
        drop(kept);
        assert_eq!((alive()?, tenant.used_bytes()), (0, 0));

        tenant.set_limit(Some(100));
        assert_eq!(Item::new(100_i64).unwrap_err().kind(), ErrorKind::LimitExceeded);
        assert_eq!(alive()?, 0);
    }
    Ok(())
}

#[test]
fn a_scope_for_a_class_takes_its_subclasses_and_nothing_else() -> Result<()> {
    unsafe {
        let scope = PointerScope::open_for(&[Item::class()]);
        let (gift, till, bytes) = (Gift::new(())?, Till::new(())?, BytePointer::new(1)?);
        drop(scope);
        assert_eq!([gift.is_null(), till.is_null(), bytes.is_null()], [true, false, false]);
    }
    Ok(())
}

#[test]
fn a_result_keeps_its_receiver_and_fails_after_its_release() -> Result<()> {
    unsafe {
        let first = Basket::new(())?.first()?;
        assert_eq!((first.price()?, alive()?), (5, 2));
        drop(first);
        assert_eq!(alive()?, 0);

        let basket = Basket::new(())?;
        let first = basket.first()?;
        first.close();
        assert_eq!(first.price()?, 5, "closing a part frees nothing");
        basket.close();
        assert_eq!(first.price().unwrap_err().kind(), ErrorKind::Released);
    }
    Ok(())
}

#[test]
fn an_object_keeps_what_its_constructor_was_given() -> Result<()> {
    let tenant = Budget::root().child("constructor");
    let data = IntPointer::new_in(1000, &tenant)?;
    data.put(999, 7)?;
    let window = unsafe { Window::new(&data)? };
    data.close();
    drop(data);
    assert_eq!((unsafe { window.at(999)? }, tenant.used_bytes()), (7, 4000));
    drop(window);
    assert_eq!(tenant.used_bytes(), 0);
    Ok(())
}

#[test]
fn a_copy_keeps_what_its_original_did() -> Result<()> {
    let tenant = Budget::root().child("copy");
    unsafe {
        let frame = Frame::new(())?;
        frame.set_window(&Window::new(&IntPointer::new_in(1000, &tenant)?)?)?;
        assert_eq!((frame.window()?.at(999)?, tenant.used_bytes()), (0, 4000));
    }
    assert_eq!(tenant.used_bytes(), 0);
    Ok(())
}

#[test]
fn many_objects_over_one_buffer_leave_it_usable() -> Result<()> {
    let data = IntPointer::from_slice(&[3])?;
    let windows = (0..10_000).map(|_| unsafe { Window::new(&data) }).collect::<Result<Vec<_>>>()?;
    drop(data);
    assert_eq!(unsafe { windows[9_999].at(0)? }, 3);
    Ok(())
}

#[test]
fn an_object_keeps_what_a_setter_was_given_until_the_next() -> Result<()> {
    unsafe {
        let item = Item::new(())?;
        item.set_note(&BytePointer::from_string("fragile")?)?.set_next(&Item::new(1)?)?;
        assert_eq!(
            (item.note()?.get_string()?, item.next()?.price()?, alive()?),
            ("fragile".into(), 1, 2)
        );
        item.set_next(&Item::new(2)?)?;
        assert_eq!(alive()?, 2);
        item.set_next(&item)?;
        drop(item);
        assert_eq!(alive()?, 0);
    }
    Ok(())
}

#[test]
fn a_long_list_and_a_closed_circle_are_freed() -> Result<()> {
    unsafe {
        let mut head = Item::null();
        for _ in 0..200_000 {
            head = Item::new(())?.set_next(&head)?.clone();
        }
        drop(head);
        let (one, other) = (Item::new(())?, Item::new(())?);
        one.set_next(other.set_next(&one)?)?.close();
        drop(other);
        assert_eq!(alive()?, 0);
    }
    Ok(())
}

#[test]
fn an_out_parameter_is_repointed_and_never_freed_twice() -> Result<()> {
    unsafe {
        let mut item = Item::null();
        make(&mut item)?;
        let note = BytePointer::from_string("of C's struct")?;
        let tenant = Budget::root().child("of C");
        note.move_to(&tenant)?;
        assert_eq!(item.set_note(&note)?.price()?, 42);
        drop(note);
        assert!(tenant.used_bytes() > 0);
        destroy(&mut item)?;
        assert_eq!((item.is_null(), tenant.used_bytes()), (true, 0));

        let mut owned = Item::new(1)?;
        let copy = owned.clone();
        destroy(&mut owned)?;
        assert_eq!(copy.price().unwrap_err().kind(), ErrorKind::Released);

        make(&mut item)?;
        let mut item = item.freed_by(|mut it| destroy(&mut it))?;
        destroy(&mut item)?;
        assert_eq!(consume(&mut Item::new(8)?)?, 8);
        assert_eq!(alive()?, 0);
    }
    Ok(())
}

#[test]
fn a_shared_pointer_lives_while_cpp_has_it() -> Result<()> {
    unsafe {
        let basket = Basket::new(())?;
        basket.add(&share(10)?)?;
        basket.add(&Item::cast_from(&share(20)?))?;
        basket.add(&Item::new(30)?)?;
        basket.add(&Item::new(40)?)?;
        assert_eq!((basket.total()?, alive()?), (100, 6));
        drop(basket);
        assert_eq!(alive()?, 0);
    }
    Ok(())
}

#[test]
fn any_thread_may_call() {
    let shared = unsafe { Item::new(21).unwrap() };
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                (0..50_000).for_each(|_| {
                    assert_eq!(unsafe { shared.doubled().unwrap().price().unwrap() }, 42)
                })
            });
        }
    });
}
