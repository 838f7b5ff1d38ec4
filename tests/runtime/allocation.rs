//! Alignment, zeroing, and sizes that overflow.

use natptr::prelude::*;
use natptr::{ErrorKind, Result};

use crate::support::{isolated, totals};

#[test]
fn new_memory_is_aligned_and_zeroed_even_when_reused() -> Result<()> {
    for len in [0, 1, 15, 255, 256, 257, 4096, 1 << 20] {
        for align in [1, 16, 32, 4096, 1 << 16] {
            BytePointer::new_aligned(len, align)?.write()?.fill(0xff);
            let pointer = BytePointer::new_aligned(len, align)?;
            assert_eq!(pointer.address() % align.max(16), 0);
            assert!(!pointer.is_null() && *pointer.read()? == vec![0; len]);
        }
    }
    Ok(())
}

#[test]
fn a_small_block_of_any_size_is_zeroed_whole() -> Result<()> {
    for len in 0..=300 {
        BytePointer::new(len)?.write()?.fill(0xff);
        assert_eq!(BytePointer::new(len)?.to_vec()?, vec![0; len]);
    }
    Ok(())
}

#[test]
fn a_kept_block_serves_only_requests_that_it_fits() -> Result<()> {
    let lens = [0, 8, 9, 24, 25, 256, 257, 264, 4096, 16 << 10, (16 << 10) + 1];
    for (freed, wanted) in lens.into_iter().flat_map(|freed| lens.map(|wanted| (freed, wanted))) {
        let neighbours = [BytePointer::new(freed)?, BytePointer::new(freed)?];
        neighbours.iter().try_for_each(|block| block.fill(0xff).map(drop))?;
        let [first, second] = neighbours;
        drop(first);
        let pointer = BytePointer::new(wanted)?;
        assert_eq!((pointer.to_vec()?, second.to_vec()?), (vec![0; wanted], vec![0xff; freed]));
    }
    Ok(())
}

#[test]
fn a_bad_alignment_is_an_error() -> Result<()> {
    let budget = Budget::root().child("alignment");
    let _entered = budget.enter();
    let kind = |align| BytePointer::new_aligned(8, align).unwrap_err().kind();
    assert_eq!([0, 24, usize::MAX].map(kind), [ErrorKind::InvalidArgument; 3]);
    assert_eq!(kind(1 << 63), ErrorKind::OutOfMemory);
    budget.check_leaks()
}

#[test]
fn a_misaligned_view_has_single_calls_but_no_guard() -> Result<()> {
    let bytes = BytePointer::new(17)?;
    let longs = bytes.get_pointer(1)?.get_pointer_as::<LongPointer>(0)?;
    assert_eq!((longs.put(1, -2)?.get(1)?, longs.to_vec()?), (-2, vec![0, -2]));
    assert_eq!(longs.read().unwrap_err().kind(), ErrorKind::Misaligned);
    assert_eq!(longs.write_owned().unwrap_err().kind(), ErrorKind::Misaligned);
    // The refused guards left no borrow behind.
    bytes.write().map(drop)
}

#[test]
fn sizes_that_overflow_are_errors_even_without_limits() {
    isolated(|| {
        natptr::set_max_bytes(None);
        natptr::set_max_physical_bytes(None);
        for len in [usize::MAX, usize::MAX / 8 + 1, usize::MAX / 16 + 1] {
            assert_eq!(LongPointer::new(len).unwrap_err().kind(), ErrorKind::InvalidArgument);
        }
        let largest = isize::MAX as usize;
        assert_eq!(BytePointer::new(largest).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(natptr::malloc(usize::MAX).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(
            natptr::calloc(1 << 32, 1 << 32).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );

        let mut all = Budget::root().reserve(MemoryKind::Host, largest as u64)?;
        for more in [1, u64::MAX] {
            assert_eq!(all.grow(more).unwrap_err().kind(), ErrorKind::LimitExceeded);
        }
        assert_eq!(totals(), (largest as u64, 1));
        Ok(())
    });
}

#[test]
fn positions_and_indexes_never_wrap_back_into_bounds() -> Result<()> {
    let mut longs = LongPointer::new(2)?;
    for index in [1 << 61, -1 << 61, 1 << 64, i128::MIN, i128::MAX] {
        assert_eq!(longs.set_position(0).get(index).unwrap_err().kind(), ErrorKind::OutOfBounds);
        assert_eq!(longs.get_pointer(index).unwrap_err().kind(), ErrorKind::OutOfBounds);
        assert_eq!(longs.set_position(index).put(0, 1).unwrap_err().kind(), ErrorKind::OutOfBounds);
    }
    longs.set_position(0).set_limit((1 << 61) + 1);
    assert_eq!(longs.read().unwrap_err().kind(), ErrorKind::OutOfBounds);
    Ok(())
}
