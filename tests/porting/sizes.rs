//! Inputs so large that quadratic work on them would not end.

use natptr::prelude::*;

use crate::{failure, own_budget};

#[test]
fn a_long_text_is_searched_for_a_long_set() {
    const LEN: usize = 4 << 20;
    let string = |run: &str, end: &str| BytePointer::from_string(&(run.repeat(LEN) + end)).unwrap();
    let (mut text, misses, hits) = (string("a", "c"), string("b", "c"), string("b", "a"));
    assert_eq!([text.strcspn(&misses).unwrap(), text.strspn(&hits).unwrap()], [LEN; 2]);
    assert_eq!(text.strpbrk(&misses).unwrap().unwrap().get_string().unwrap(), "c");
    assert_eq!(text.strtok(&misses).unwrap().unwrap().strlen().unwrap(), LEN);
}

#[test]
fn many_pointers_are_detached_in_any_order() {
    const COUNT: usize = 200_000;
    let ((budget, _entered), scope) = (own_budget(), PointerScope::open());
    let pointers: Vec<_> = (0..COUNT).map(|_| BytePointer::new(1).unwrap()).collect();
    for (at, pointer) in pointers.iter().enumerate().step_by(2) {
        scope.detach(pointer).detach(pointer);
        assert!(pointer.is_null() && !pointers[at + 1].is_null());
        scope.detach(&BytePointer::new(1).unwrap());
    }
    assert_eq!(budget.used_bytes(), COUNT as u64 / 2);
    drop(scope);
    assert_eq!(budget.used_bytes(), 0);
}

#[test]
fn many_views_of_one_pointer_each_give_up_one_reference() {
    const COUNT: usize = 100_000;
    let whole = BytePointer::new(COUNT).unwrap();
    let scope = PointerScope::open();
    let views: Vec<_> = (0..COUNT).map(|at| whole.get_pointer(at).unwrap()).collect();
    views.iter().for_each(|view| _ = scope.attach(view).unwrap());
    views[1..].iter().for_each(|view| _ = scope.detach(view));
    assert!(!whole.is_null());
    scope.detach(&views[1]);
    assert!(whole.is_null());
}

#[test]
fn an_index_of_countless_empty_rows_has_no_text() {
    let pointer = IntPointer::new(1).unwrap();
    let text =
        |sizes: &[usize]| IntIndexer::create_with(&pointer, Index::new(sizes)?)?.try_to_string();
    for sizes in [&[700_000_000, 0][..], &[30_000, 20_000, 0], &[usize::MAX, 0]] {
        assert_eq!(failure(text(sizes)), natptr::ErrorKind::InvalidArgument);
    }
    assert_eq!(text(&[2, 0]).unwrap(), "\n[ \n   ]");
}
