//! Long chains of pointer fields are freed without a deep stack.

use natptr::prelude::*;
use natptr::{CustomDeallocator, Result};

use crate::support::{adopted, isolated, totals};

fn chain(len: usize, node: impl Fn() -> Result<PointerPointer>) -> Result<PointerPointer> {
    (0..len).try_fold(PointerPointer::null(), |next, _| {
        let head = node()?;
        head.put(0, &next)?;
        Ok(head)
    })
}

#[test]
fn dropping_the_head_frees_a_million_nodes() -> Result<()> {
    let budget = Budget::root().child("chain");
    let head = chain(1_000_000, || PointerPointer::new_in(1, &budget))?;
    assert_eq!(budget.used_bytes(), 8_000_000);
    drop(head);
    budget.check_leaks()
}

#[test]
fn releasing_or_overwriting_the_head_frees_the_rest() -> Result<()> {
    let budget = Budget::root().child("chain");
    let cuts: [fn(&PointerPointer) -> Result<()>; 3] = [
        |head| head.clone().try_deallocate(),
        |head| head.zero().map(drop),
        |head| head.put(0, &PointerPointer::null()).map(drop),
    ];
    for cut in cuts {
        let head = chain(50_000, || PointerPointer::new_in(1, &budget))?;
        cut(&head)?;
        assert_eq!(budget.used_bytes(), if head.is_null() { 0 } else { 8 });
    }
    Ok(())
}

#[test]
fn a_cycle_lives_until_one_of_its_nodes_is_released() -> Result<()> {
    let budget = Budget::root().child("cycle");
    let mut first = PointerPointer::new_in(1, &budget)?;
    first.put(0, PointerPointer::new_in(1, &budget)?.put(0, &first)?)?;
    assert_eq!(budget.used_bytes(), 16);
    first.deallocate();
    budget.check_leaks()
}

#[test]
fn blocking_frees_that_run_in_place_need_no_deep_stack() {
    isolated(|| {
        natptr::interrupt_deallocator_thread();
        drop(chain(50_000, || Ok(adopted(8, CustomDeallocator::blocking(|| ()))?.cast()))?);
        assert_eq!(totals(), (0, 0));
        Ok(())
    });
}
