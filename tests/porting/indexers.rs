//! Indexers beyond the traces: guards, copies and ndarray.

use natptr::indexer::f16;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::{failure, own_budget};

/// An indexer whose every element holds its own offset.
fn offsets(len: i32, index: Index) -> Result<IntIndexer> {
    IntIndexer::create_with(&IntPointer::from_vec(Vec::from_iter(0..len))?, index)
}

/// Every small index of rank 2: strides of each sign, and blocks that overlap, touch or leave gaps.
fn small_indexes() -> Result<Vec<Index>> {
    let mut indexes = Vec::new();
    for strides in [[7, 1], [1, 5], [0, 2], [9, -1], [-1, 3]] {
        let whole = Index::strided(&[3, 4], &strides)?;
        for code in 0..4 * 4 * 3 * 3 {
            let (offset, step, count, block) =
                (code % 4, code / 4 % 4, code / 16 % 3, code / 48 + 1);
            indexes.push(whole.hyperslab(&[1, offset], &[2, step], &[2, count], &[1, block])?);
            indexes.push(whole.hyperslab(&[offset, 1], &[step, 3], &[count, 2], &[block, 2])?);
        }
        indexes.push(whole);
    }
    Ok(indexes)
}

fn coordinates(index: &Index) -> Vec<[usize; 2]> {
    let [rows, columns] = [index.sizes()[0], index.sizes()[1]];
    (0..rows).flat_map(|row| (0..columns).map(move |column| [row, column])).collect()
}

#[test]
fn a_guard_is_given_exactly_when_the_index_fits_and_agrees_with_it() -> Result<()> {
    let (mut given, mut refused) = (0, 0);
    for index in small_indexes()? {
        let indexer = offsets(30, index.clone())?;
        if coordinates(&index).into_iter().any(|at| indexer.get(at).is_err()) {
            assert_eq!(failure(indexer.read_blocks::<2>()), ErrorKind::OutOfBounds, "{index:?}");
            assert!(indexer.read::<2>().is_err(), "{index:?}");
            refused += 1;
            continue;
        }
        let (guard, even) = (indexer.read_blocks()?, indexer.read());
        for at in coordinates(&index) {
            assert_eq!(guard[at] as isize, index.index(at)?, "{index:?}");
            match &even {
                Ok(even) => assert_eq!(even[at], guard[at], "{index:?}"),
                Err(error) => assert!(error.to_string().contains("read_blocks"), "{error}"),
            }
        }
        let [rows, columns] = guard.sizes().map(|size| size as i64);
        for outside in [[rows, 0], [0, columns], [-1, 0], [0, i64::MIN]] {
            assert_eq!(failure(guard.get(outside)), ErrorKind::OutOfBounds);
        }
        assert_eq!(failure(guard.get([0, 1u128 << 64])), ErrorKind::OutOfBounds);
        given += usize::from(even.is_ok());
    }
    assert!(given > 200 && refused > 200, "{given} and {refused}");
    Ok(())
}

#[test]
fn only_a_hyperslab_with_gaps_needs_a_guard_for_blocks() -> Result<()> {
    let slab = |step, count, block| {
        offsets(9, Index::linear(9).hyperslab(&[1], &[step], &[count], &[block])?)
    };
    for (even, second) in [(slab(3, 2, 1)?, 4), (slab(2, 2, 2)?, 2), (slab(5, 1, 3)?, 2)] {
        assert_eq!(even.read()?[[1]], second);
    }
    let gapped = slab(4, 2, 2)?;
    assert_eq!(failure(gapped.write::<1>()), ErrorKind::Unsupported);
    assert_eq!(gapped.write_blocks()?.put([2], -1)?.as_slice(), [0, 1, 2, 3, 4, -1, 6, 7, 8]);
    Ok(())
}

#[test]
fn a_guard_checks_every_axis_of_a_high_rank() -> Result<()> {
    let indexer = offsets(64, Index::new(&[2; 6])?)?;
    let guard = indexer.read()?;
    for axis in 0..6 {
        let along =
            |step: u8| std::array::from_fn::<_, 6, _>(|at| if at == axis { step } else { 0 });
        assert_eq!(
            (guard[along(1)], failure(guard.get(along(2)))),
            (32 >> axis, ErrorKind::OutOfBounds)
        );
    }
    Ok(())
}

#[test]
fn a_guard_refuses_offsets_that_overflow() -> Result<()> {
    for index in [
        Index::strided(&[5, 1], &[1 << 62, 1])?,
        Index::strided(&[usize::MAX, 1], &[-1, 1])?,
        Index::strided(&[2, 2], &[isize::MAX, isize::MAX])?,
        Index::new(&[1, 1])?.hyperslab(&[0, usize::MAX], &[1, 1], &[1, 1], &[1, 1])?,
        Index::new(&[1, 1])?.hyperslab(&[0, 0], &[1, usize::MAX], &[1, usize::MAX], &[1, 1])?,
    ] {
        let last = [index.sizes()[0] - 1, index.sizes()[1] - 1];
        let indexer = offsets(4, index)?;
        assert_eq!(failure(indexer.write::<2>()), ErrorKind::OutOfBounds);
        assert_eq!(failure(indexer.get(last)), ErrorKind::OutOfBounds);
    }
    Ok(())
}

#[test]
fn a_malformed_index_is_an_error() -> Result<()> {
    let line = Index::new(&[4])?;
    assert_eq!(failure(Index::new(&[2, 1 << 40, 1 << 40])), ErrorKind::InvalidArgument);
    assert_eq!(failure(Index::strided(&[2, 2], &[1])), ErrorKind::InvalidArgument);
    assert_eq!(failure(line.hyperslab(&[0], &[], &[1], &[1])), ErrorKind::InvalidArgument);
    assert_eq!(
        failure(line.hyperslab(&[0], &[1], &[usize::MAX], &[2])),
        ErrorKind::InvalidArgument
    );
    let slab = line.hyperslab(&[0], &[2], &[2], &[1])?;
    assert_eq!(failure(slab.hyperslab(&[0], &[1], &[1], &[1])), ErrorKind::Unsupported);
    assert_eq!(failure(offsets(4, line)?.read::<2>()), ErrorKind::InvalidArgument);
    let endless = offsets(4, Index::strided(&[1 << 40], &[0])?)?;
    assert_eq!(failure(endless.try_to_string()), ErrorKind::InvalidArgument);
    Ok(())
}

#[test]
#[should_panic = "coordinate 3 is outside axis 1, of size 3"]
fn brackets_panic_as_on_a_slice() {
    offsets(6, Index::new(&[2, 3]).unwrap()).unwrap().write().unwrap()[[0, 3]] = 1;
}

#[test]
fn a_write_guard_excludes_others_and_delays_the_free() -> Result<()> {
    let (budget, _entered) = own_budget();
    let mut shorts = ShortPointer::new(5)?;
    let halves = HalfIndexer::create_with(shorts.set_position(1), Index::new(&[2, 2])?)?;
    let mut guard = halves.write()?;
    guard.put([0, 1], 1.0)?[[1, 0]] = f16::NEG_ONE;
    assert_eq!(failure(halves.get([0, 0])), ErrorKind::Borrowed);
    shorts.close();
    assert_eq!(guard.as_slice(), [f16::ZERO, f16::ONE, f16::NEG_ONE, f16::ZERO]);
    assert_eq!((guard.get([1, 0])?, budget.used_bytes()), (-1.0, 10));
    drop(guard);
    budget.check_leaks()
}

#[test]
fn a_misaligned_indexer_has_single_calls_but_no_guard() -> Result<()> {
    let odd: IntPointer = BytePointer::new(9)?.get_pointer(1)?.get_pointer_as(0)?;
    let indexer = UIntIndexer::create(&odd)?;
    let mut values = [0; 2];
    indexer.put_slice(0, &[1, u32::MAX])?.get_slice(0, &mut values)?;
    assert_eq!((values, failure(indexer.read::<1>())), ([1, u32::MAX], ErrorKind::Misaligned));
    Ok(())
}

#[test]
fn bulk_writes_stop_at_the_end_of_the_window() -> Result<()> {
    let mut values = IntPointer::new(4)?;
    let indexer = IntIndexer::create(values.set_limit(3))?;
    assert_eq!(failure(indexer.put_slice(1, &[7, 8, 9])), ErrorKind::OutOfBounds);
    assert_eq!(values.set_limit(4).to_vec()?, [0, 7, 8, 0]);
    assert_eq!(indexer.pointer().unwrap().limit(), 3);
    Ok(())
}

#[test]
fn a_byte_indexer_reads_every_kind() -> Result<()> {
    let bytes = ByteIndexer::create(&BytePointer::new(9)?)?;
    bytes.put_ulong(1, u64::MAX)?;
    assert_eq!((bytes.get_byte(8)?, bytes.get_ubyte(8)?, bytes.get_ushort(7)?), (-1, 255, 65535));
    assert_eq!((bytes.get_uint(0)?, bytes.get_boolean(0)?), (0xffff_ff00, false));
    assert_eq!(bytes.put_half(1, 1.0)?.put_bfloat16(3, 1.0)?.get_uint(1)?, 0x3f80_3c00);
    assert_eq!((bytes.get_half(1)?, bytes.get_bfloat16(3)?), (1.0, 1.0));
    Ok(())
}

#[test]
fn dropping_a_copy_writes_it_back_only_if_it_changed() -> Result<()> {
    let values = IntPointer::from_slice(&[1, 2])?;
    let copy = || IntIndexer::create_copy(&values, Index::linear(2));
    let unchanged = copy()?;
    values.put(0, 5)?;
    drop(unchanged);
    assert_eq!(values.to_vec()?, [5, 2]);

    let scope = PointerScope::open();
    let shared = copy()?.reindex(Index::new(&[1, 2])?);
    drop(scope);
    shared.write()?[[0, 1]] = 6;
    assert_eq!((values.get(1)?, shared.pointer()), (2, None));
    drop(shared);
    assert_eq!(values.to_vec()?, [5, 6]);
    Ok(())
}

#[test]
fn a_copy_that_cannot_be_written_back_is_kept() -> Result<()> {
    let values = IntPointer::new(1)?;
    let mut copy = IntIndexer::create_copy(&values, Index::linear(1))?;
    copy.put(0, 3)?;
    let guard = values.read()?;
    assert_eq!(failure(copy.release()), ErrorKind::Borrowed);
    drop(guard);
    copy.release()?;
    assert_eq!((values.get(0)?, failure(copy.read::<1>())), (3, ErrorKind::Released));
    assert_eq!(copy.to_string(), "[ the indexer was released ]");
    copy.release()
}

#[test]
fn floats_print_as_in_java_17() -> Result<()> {
    for (value, java) in [
        (-0.0, "-0.0"),
        (0.001, "0.001"),
        (0.0001, "1.0E-4"),
        (9_999_999.0, "9999999.0"),
        (1e7, "1.0E7"),
        (2_147_483_648.0, "2.14748365E9"),
        (f32::MAX, "3.4028235E38"),
        (f32::MIN_POSITIVE, "1.17549435E-38"),
        (f32::from_bits(1), "1.4E-45"),
        (f32::NEG_INFINITY, "-Infinity"),
        (f32::NAN, "NaN"),
    ] {
        let indexer = FloatIndexer::create(&FloatPointer::from_slice(&[value])?)?;
        assert_eq!(indexer.to_string(), format!("[ {java} ]"));
    }
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_sees_what_the_guard_sees() -> Result<()> {
    let mut viewed = 0;
    for index in small_indexes()? {
        let indexer = offsets(60, index.clone())?;
        let Ok(guard) = indexer.read::<2>() else { continue };
        let (view, expected) = (guard.view()?, coordinates(&index).into_iter().map(|at| guard[at]));
        assert!(view.shape() == index.sizes() && view.iter().copied().eq(expected), "{index:?}");
        viewed += 1;
    }
    assert!(viewed > 200, "{viewed}");
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_writes_through_unless_elements_are_shared() -> Result<()> {
    let matrix = offsets(4, Index::strided(&[2, 2], &[1, 2])?)?;
    matrix.write::<2>()?.view_mut()?.row_mut(0).fill(9);
    assert_eq!(matrix.read::<2>()?.as_slice(), [9, 1, 9, 3]);

    let repeated = matrix.reindex(Index::strided(&[2, 2], &[0, 1])?);
    let mut guard = repeated.write::<2>()?;
    assert_eq!((guard.view()?.sum(), failure(guard.view_mut())), (20, ErrorKind::Unsupported));
    Ok(())
}
