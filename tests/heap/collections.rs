//! A budget as the allocator of a collection.

use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec;
use natptr::prelude::*;

use crate::support::*;

#[test]
fn a_collection_grows_to_exactly_the_limit_and_is_charged_once() {
    let (budget, current) = (limited(&Budget::root(), 8000), tenant());
    let _entered = current.enter();
    let mut rows = Vec::<u64, _>::new_in(budget.clone());
    while rows.try_reserve_exact(1).is_ok() {
        rows.push(rows.len() as u64);
    }
    assert!(rows.iter().copied().eq(0..1000));
    assert_eq!((budget.used_bytes(), current.used_bytes()), (8000, 0));

    rows.truncate(10);
    rows.shrink_to_fit();
    assert_eq!((budget.used_bytes(), rows[9]), (80, 9));
    drop(rows);
    budget.close().unwrap();
}

#[test]
fn alignment_is_kept_through_growth() {
    #[derive(Clone, Copy)]
    #[repr(align(256))]
    struct Line(u8);

    let budget = tenant();
    let mut lines = Vec::new_in(&budget);
    for number in 0..100 {
        lines.push(Line(number));
        assert_eq!(
            (lines.as_ptr().addr() % 256, lines[usize::from(number / 2)].0),
            (0, number / 2)
        );
    }
    budget.set_limit(Some(0));
    assert!(Box::try_new_in(Line(0), &budget).is_err());
    drop(lines);
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
fn empty_collections_hold_nothing() {
    let budget = tenant();
    let mut rows = Vec::<u64, _>::with_capacity_in(10, &budget);
    rows.shrink_to_fit();
    let empty = (Vec::<u8, _>::new_in(&budget).into_boxed_slice(), Box::new_in((), &budget));
    assert_eq!(budget.usage(MemoryKind::Host).count(), 0);
    rows.push(7);
    assert_eq!(rows, [7]);
    drop((rows, empty));
    budget.close().unwrap();
}
