//! A shared guard has the `get` and `put` of its pointer or indexer.

use natptr::ErrorKind::{Borrowed, Misaligned, Released};
use natptr::prelude::*;

use crate::failure;

fn text<T>(result: natptr::Result<T>) -> Result<T, String> {
    result.map_err(|error| format!("{:?}: {error}", error.kind()))
}

#[test]
fn a_pointers_guard_gives_the_same_values_and_errors() {
    let whole = IntPointer::from_slice(&[1, 2, 3, 4, 5, 6]).unwrap();
    let mut pointer = whole.get_pointer(1).unwrap();
    pointer.set_position(2).set_limit(3);
    let indexes =
        [i128::MIN, i64::MIN.into(), -4, -3, 0, 2, 3, i64::MAX.into(), u64::MAX.into(), 1 << 64];
    let expected = indexes.map(|index| text(pointer.get(index)));
    let guard = pointer.shared().unwrap();
    assert_eq!(indexes.map(|index| text(guard.get(index))), expected);
    assert_eq!(indexes.map(|index| guard.put(index, 0).is_ok()), expected.map(|it| it.is_ok()));
    drop(guard);
    assert_eq!(whole.to_vec().unwrap(), [0, 2, 3, 0, 5, 0]);
}

#[test]
fn an_indexers_guard_gives_the_same_values_and_errors_for_every_kind_of_index() {
    let pointer = ShortPointer::from_slice(&(0..64).collect::<Vec<_>>()).unwrap();
    let square = Index::new(&[8, 8]).unwrap();
    let indexes = [
        Index::linear(64),
        square.hyperslab(&[1, 1], &[3, 3], &[2, 2], &[2, 2]).unwrap(),
        square,
        Index::new(&[9, 8]).unwrap(),
        Index::new(&[0, 8]).unwrap(),
        Index::new(&[2, 2, 2, 2, 2]).unwrap(),
        Index::strided(&[8, 8], &[9, -1]).unwrap(),
        Index::strided(&[usize::MAX, 8], &[0, 1]).unwrap(),
    ];
    let mut rng = 1_u32;
    let mut random = |below: u32| {
        rng = rng.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (rng >> 16) % below
    };
    for index in indexes {
        let indexer = ShortIndexer::create_with(&pointer, index).unwrap();
        for _ in 0..2000 {
            let most = [3, 11][random(2) as usize];
            let at: Vec<i32> = (0..random(7)).map(|_| random(most) as i32 - 1).collect();
            let expected = text(indexer.get(&at));
            // The elements hold their own offsets.
            assert!(
                expected
                    .as_ref()
                    .ok()
                    .is_none_or(|&it| isize::from(it) == indexer.index(&at).unwrap())
            );
            let guard = indexer.shared().unwrap();
            assert_eq!(text(guard.get(&at)), expected, "{indexer:?} {at:?}");
            assert_eq!(text(guard.put(&at, expected.clone().unwrap_or(0))).err(), expected.err());
        }
    }
    assert!(pointer.to_vec().unwrap().into_iter().eq(0..64));
}

#[test]
fn it_excludes_other_access_and_keeps_released_memory() {
    let (budget, _entered) = crate::own_budget();
    let pointer = LongPointer::new(4).unwrap();
    let guard = pointer.shared().unwrap();
    assert_eq!(
        [failure(pointer.get(0)), failure(pointer.read()), failure(pointer.shared())],
        [Borrowed; 3]
    );
    pointer.clone().deallocate();
    assert_eq!((guard.put(3, 7).unwrap().get(3).unwrap(), budget.used_bytes()), (7, 32));
    drop(guard);
    assert_eq!((failure(pointer.shared()), budget.used_bytes()), (Released, 0));
    assert_eq!(
        failure(BytePointer::new(9).unwrap().get_pointer(1).unwrap().cast::<IntPointer>().shared()),
        Misaligned
    );
}

#[test]
fn elements_of_any_size_work_and_a_copy_is_written_back() {
    let colours = Pointer::<[u8; 3]>::new(2).unwrap();
    assert_eq!(colours.shared().unwrap().put(1, [1, 2, 3]).unwrap().get(1).unwrap(), [1, 2, 3]);
    let wide = Pointer::<[u128; 2]>::new(1).unwrap();
    wide.shared().unwrap().put(0, [u128::MAX - 1, 5]).unwrap();
    assert_eq!(wide.get(0).unwrap(), [u128::MAX - 1, 5]);

    let halves = ShortPointer::new(2).unwrap();
    HalfIndexer::create_copy(&halves, Index::linear(2))
        .unwrap()
        .shared()
        .unwrap()
        .put(1, 1.0)
        .unwrap();
    assert_eq!(halves.get(1).unwrap(), 0x3c00);
}
