//! Callbacks, and overrides of virtual methods.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use natptr::{Error, ErrorKind, Result};
use own_jar::acme::Shop::*;

/// Tests share the library's few functions for a `Step`, so they take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn refusal<T>() -> Result<T> {
    Err(Error::new(ErrorKind::TimedOut, "not today"))
}

#[test]
fn a_closure_is_called_on_any_thread() -> Result<()> {
    let _turn = turn();
    unsafe {
        let step = Step::new(0, |value| Ok(value + 2))?;
        assert_eq!((repeat((&step, 5))?, onThread(&step)?, step.call(1)?), (10, 22, 3));
        assert_eq!(negation()?.call(4)?, -4);
    }
    Ok(())
}

#[test]
fn a_closure_takes_and_gives_objects() -> Result<()> {
    unsafe {
        let visitor = Visitor::new(|name, item, grade| {
            assert_eq!((name.as_deref(), grade), (Some("näme"), Grade::Fine));
            item.set_price(100)?.doubled()
        })?;
        assert_eq!(lend(&Borrower::new(|item| item.set_price(7).map(|it| it.close()))?)?, 7);
        assert_eq!((visit(&visitor)?, alive()?), (300, 0));
        assert_eq!(
            visit(&Visitor::new(|_, _, _| refusal())?).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        assert_eq!(
            visit(&Visitor::new(|_, _, _| Ok(Item::null()))?).unwrap_err().kind(),
            ErrorKind::NullPointer
        );
        assert_eq!(alive()?, 0);
    }
    Ok(())
}

#[test]
fn a_closures_failure_is_the_calls() -> Result<()> {
    let _turn = turn();
    unsafe {
        let failing = Step::new(-1, |_| refusal())?;
        assert_eq!(repeat((&failing, 3)).unwrap_err().to_string(), "Shop.repeat: not today");
        assert_eq!(
            repeat((&Step::new(0, |_| panic!("oops"))?, 1)).unwrap_err().kind(),
            ErrorKind::Panicked
        );

        assert_eq!(onThread(&failing)?, -1, "no call waits on C++'s own thread");
        assert!(natptr::take_faults().iter().any(|fault| fault.kind() == ErrorKind::TimedOut));
    }
    Ok(())
}

#[test]
fn a_callback_lives_while_its_holder_does() -> Result<()> {
    let _turn = turn();
    let state = Arc::new(5);
    let held = Arc::clone(&state);
    unsafe {
        let till = Till::new(())?;
        till.set_step(&Step::new(0, move |value| Ok(value * *held))?)?;
        assert_eq!((till.ring(3)?, Arc::strong_count(&state)), (15, 2));
        drop(till);
        assert_eq!(Arc::strong_count(&state), 1);
    }
    Ok(())
}

#[test]
fn each_name_keeps_its_own_callback() -> Result<()> {
    let _turn = turn();
    unsafe {
        for (name, result) in [("red", 1), ("green", 2)].repeat(20) {
            setHook(name, &Step::new(0, move |_| Ok(result))?)?;
        }
        assert_eq!((runHook("red")?, runHook("green")?), (1, 2));
    }
    Ok(())
}

#[test]
fn a_callback_in_a_part_of_a_struct_goes_with_the_struct() -> Result<()> {
    let (_turn, state) = (turn(), Arc::new(5));
    let (mut store, held) = (Store::null(), Arc::clone(&state));
    unsafe {
        open(&mut store)?;
        store.till()?.set_step(&Step::new(0, move |_| Ok(*held))?)?;
        assert_eq!(store.till()?.ring(0)?, 5);
        shut(&mut store)?;
    }
    assert_eq!(Arc::strong_count(&state), 1);
    Ok(())
}

#[test]
fn an_object_with_overrides_lives_while_its_holder_does() -> Result<()> {
    unsafe {
        let clerk = Clerk::new(())?;
        let shift = Shift::new(clerk.override_discount(|_, _| Ok(3))?)?;
        clerk.close();
        assert_eq!(shift.charge(10)?, 7);
    }
    Ok(())
}

#[test]
fn too_many_callbacks_and_a_released_one_are_errors() -> Result<()> {
    let _turn = turn();
    unsafe {
        for _ in 0..100 {
            assert_eq!(repeat((&ScarceStep::new(0, |_| Ok(1))?, 1))?, 1);
        }
        let many = (0..11).map(|_| ScarceStep::new(0, Ok)).collect::<Result<Vec<_>>>()?;
        assert!(repeat((&many[10], 1)).unwrap_err().to_string().contains("too many"));

        let (till, released) = (Till::new(())?, Step::new(0, Ok)?);
        till.set_step(&released)?;
        released.close();
        assert_eq!(till.ring(1).unwrap_err().kind(), ErrorKind::Released);
    }
    Ok(())
}

#[test]
fn virtual_methods_do_what_cpp_does_until_they_are_overridden() -> Result<()> {
    unsafe {
        let (clerk, other) = (Clerk::new(())?, Clerk::new(())?);
        assert_eq!(
            (clerk.charge(100)?, clerk.welcome()?, clerk.wrapped(1)?),
            (90, "hello guest!".into(), 2)
        );
        clerk
            .override_discount(|this, price| Ok(2 * this.discount(price)?))?
            .override_greet(|_, name| Ok(format!("dear {name}")))?
            .override_wrap(|_, item| item.doubled())?;
        assert_eq!(
            (clerk.charge(100)?, clerk.welcome()?, clerk.wrapped(4)?),
            (80, "dear guest!".into(), 8)
        );
        assert_eq!(
            (clerk.discount(100)?, clerk.greet("you")?, clerk.wrap(&Item::new(5)?)?.price()?),
            (20, "dear you".into(), 10)
        );
        assert_eq!((other.charge(100)?, alive()?), (90, 0));

        clerk.override_discount(|_, _| refusal())?;
        assert_eq!(clerk.charge(1).unwrap_err().kind(), ErrorKind::TimedOut);
    }
    Ok(())
}

#[test]
fn an_inherited_virtual_method_is_an_error_where_java_overflows_its_stack() -> Result<()> {
    unsafe {
        let trainee = Trainee::new(())?;
        assert_eq!(trainee.charge(100).unwrap_err().kind(), ErrorKind::Unsupported);
        trainee.override_discount(|this, price| this.discount(price))?;
        assert_eq!(trainee.charge(100).unwrap_err().kind(), ErrorKind::Unsupported);
        trainee.override_discount(|_, _| Ok(11))?;
        assert_eq!((trainee.charge(100)?, trainee.discount(100)?), (89, 11));
    }
    Ok(())
}

#[test]
fn a_pure_virtual_method_needs_its_override() -> Result<()> {
    unsafe {
        let rule = Rule::new(())?;
        assert!(rule.count(3).unwrap_err().to_string().contains("pure virtual"));
        assert_eq!(rule.override_allows(|_, price| Ok(price % 2 == 0))?.count(5)?, 3);
    }
    Ok(())
}
