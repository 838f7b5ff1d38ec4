//! Each kind of declaration, used against the C library that `kinds.h` declares.

use natptr::ffi::NULL;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};
use ports::kinds::*;

#[test]
fn constants_keep_their_c_types() {
    assert_eq!(
        (KINDS_NEGATIVE, KINDS_HUGE, KINDS_RATIO, KINDS_NEVER),
        (-13i32, u64::MAX, 0.1f32, f64::INFINITY)
    );
    assert_eq!(
        (KINDS_SPLICED, KINDS_AFTER_OPEN, None_, kinds_small, ANONYMOUS_VALUE),
        (3, 7, 0, -5i16, 97)
    );
    assert_eq!(
        (KINDS_TITLE.to_bytes(), MODE_DEFAULT, MODE_BOTH.0),
        (&b"say \"h\xe9\"\nagain"[..], MODE_ON, 6)
    );
}

#[test]
fn what_is_not_bound_is_listed_with_its_reason() {
    let bindings = include_str!(concat!(env!("OUT_DIR"), "/kinds.rs"));
    let reason_of = |name: &str| {
        bindings.split("// Not bound: ").skip(1).find(|it| it.contains(name)).unwrap_or("")
    };
    for (name, reason) in [
        ("KINDS_TWICE", "it is a macro with parameters"),
        ("KINDS_OPEN", "it is a macro that is no number"),
        ("kinds_per_thread", "it is a thread-local"),
        ("too_long", "Rust has no type for long double"),
        ("by_odd_value", "small_packed is passed by value"),
        ("never_defined", "it is declared, but"),
    ] {
        assert!(reason_of(name).starts_with(reason), "{name}");
    }
}

#[test]
fn bit_fields_and_odd_layouts_read_and_write_as_in_c() -> Result<()> {
    let mut bits = unsafe { flags_make()? };
    assert_eq!(
        (bits.a()?, bits.b()?, bits.c()?, bits.d()?, bits.e()?, bits.tail()?),
        (5, -3, true, MODE_OFF, 1 << 39, b'z')
    );
    assert_eq!(
        unsafe { flags_sum(bits.set_a(9)?.set_b(-16)?.set_c(false)?.set_d(MODE_ON)?)? },
        1 - 16 + 4 + 1
    );
    assert_eq!(
        unsafe { packed_sum(packed::try_default()?.set_tag(1)?.set_size(20)?.set_weight(0.5)?)? },
        21.5
    );
    assert_eq!((wide::new(2)?.address() % 64, odd::offsetof("second")?), (0, 32));

    let mut members = mixed::try_default()?;
    members.set_high(0x3f80)?.set_ok(true)?.corners_at(1)?.set_y(4)?;
    assert_eq!((members.real()?, members.ok()?, members.corners()?.get(1)?.y), (1.0, true, 4));
    let mut names = clashing::try_default()?;
    assert_eq!(names.set_foo_bar_(2)?.set_x_(3)?.get(0).map(|it| (it.foo_bar, it.x))?, (2, 3));
    Ok(())
}

#[test]
fn functions_of_every_kind_are_called() -> Result<()> {
    let change =
        transform::new(Default::default(), |start: natptr::ffi::Passed<point_raw>, twice| {
            let mut moved = start.get();
            moved.y *= if twice { 2.0 } else { 1.0 };
            moved.into()
        })?;
    unsafe {
        let moved = apply(&change, point::try_default()?.set_x(0.5)?)?;
        assert_eq!((moved.x()?, moved.y()?), (0.5, 2.0));
        assert_eq!(
            sum(2, (1u8, 0.5f32, "abc", true, 0.25, &BytePointer::from_string("de")?))?,
            7.75
        );
        assert_eq!(
            (sum(0, ())?, renamed(1)?, with_label()?, inline_even(NULL, &[1, 2])?),
            (0.0, 3, 9, 1)
        );
        assert_eq!(twice(complex_float_raw { re: 1.0, im: 2.0 })?.im()?, 4.0);
        assert_eq!(stat_like(stat_like_::try_default()?.set_size(6)?)?, 6);
        assert_eq!((kinds_version()?.get_string()?, kinds_unit()?.y()?), ("1.2".into(), 2.0));
        try_it(0)?;
        assert_eq!(
            try_it(1).unwrap_err().to_string(),
            "try_it failed with RESULT_BUSY (1): try later"
        );
    }
    assert!(is_even(2)?);
    Ok(())
}

#[test]
fn the_preset_gives_defaults_lengths_and_binary_arrays() -> Result<()> {
    let mut all = options::new(2)?;
    assert_eq!((all.set_position(1).depth()?, all.origin()?.y()?), (3, 1.0));
    assert_eq!(all.set_key(&[0, 7])?.key()?.to_vec()?, [0, 7, 0, 0]);
    let numbers = unsafe { flexible_make(3)? };
    assert_eq!((numbers.items()?.to_vec()?, numbers.items_at(2)?), (vec![0, 10, 20], 20));
    assert_eq!(numbers.items_at(3).unwrap_err().kind(), ErrorKind::OutOfBounds);
    let mine = node::try_default()?;
    unsafe { node_fill(&mine)? };
    assert_eq!(mine.label()?.get_string()?, "filled");
    Ok(())
}

#[test]
fn an_owner_is_freed_once_and_keeps_what_its_fields_point_to() -> Result<()> {
    let budget = Budget::root().child("labels");
    unsafe {
        set_kinds_freed(0)?;
        let root = node_make(2)?.into_owner()?;
        root.clone().set_label(BytePointer::new_in(6, &budget)?.put_string("hello")?)?;
        assert_eq!((node_label_length(&root)?, budget.used_bytes()), (5, 6));
        let child = root.children_at(1)?;
        drop(root);
        assert_eq!((child.label()?.get_string()?, kinds_freed()?), ("node".into(), 0));
        drop(child);
        assert_eq!((kinds_freed()?, budget.used_bytes()), (3, 0));

        let scope = PointerScope::open();
        let (by_hand, _by_scope) = (node_make(0)?.into_owner()?, node_make(0)?.into_owner()?);
        node_free(&by_hand)?;
        assert_eq!(node_free(&by_hand).unwrap_err().kind(), ErrorKind::Released);
        drop(scope);
        assert_eq!(kinds_freed()?, 5);
    }
    Ok(())
}
