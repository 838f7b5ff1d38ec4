//! C's memory functions, bounded. Sizes count bytes, from each pointer's position.

use std::cmp::Ordering;
use std::ops::Range;

use super::handle::Handle;
use super::{Pointer, PointerType};
use crate::base::error::{Error, Result};
use crate::block::state::Denied;
use crate::block::{Block, Extent};

/// Allocates `size` zeroed bytes from the C heap, with limit and capacity 0 as in Java.
///
/// They are not counted, join no scope, and are freed only by [`free`] or [`realloc`].
pub fn malloc(size: usize) -> Result<Pointer> {
    calloc(size, 1)
}

/// [`malloc`] for `count` elements of `size` bytes.
pub fn calloc(count: usize, size: usize) -> Result<Pointer> {
    let overflow =
        || Error::invalid(format!("the size of {count} elements of {size} bytes overflows"));
    Block::manual(count.checked_mul(size).ok_or_else(overflow)?).map(at_start)
}

/// Resizes memory from [`malloc`], and zeroes what it gains. Every old handle becomes null.
///
/// # Errors
/// As for [`free`], and while a guard is open. The old memory then stays as it was.
pub fn realloc(pointer: &impl PointerType, size: usize) -> Result<Pointer> {
    match manual_block(pointer)? {
        Some(block) => block.reallocate(size).map(at_start),
        None => malloc(size),
    }
}

/// Frees memory from [`malloc`], [`calloc`] or [`realloc`]. A null pointer is ignored.
///
/// # Errors
/// For any other pointer, for one that is not at the start, and for a second free. For what C has
/// allocated, use [`free_foreign`](crate::free_foreign).
pub fn free(pointer: &impl PointerType) -> Result<()> {
    manual_block(pointer)?.map_or(Ok(()), |block| block.release().ok_or(Denied::Released)?)
}

fn at_start(block: Block) -> Pointer {
    let address = block.base();
    Pointer::from_handle(Handle::bare(Some(block), address))
}

fn manual_block(pointer: &impl PointerType) -> Result<Option<&Block>> {
    let pointer = pointer.as_pointer();
    match (pointer.current_address()?, &pointer.handle.block) {
        (0, _) => Ok(None),
        (address, Some(block)) if block.state().is_manual() => match address - block.base() {
            0 => Ok(Some(block)),
            offset => {
                Err(Error::invalid(format!("the pointer is {offset} bytes into its allocation")))
            }
        },
        _ => Err(Error::invalid(
            "the memory did not come from natptr's malloc, calloc or realloc; `free_foreign` frees what C allocated",
        )),
    }
}

fn byte_range(pointer: &impl PointerType, size: usize) -> Result<(&Block, Range<usize>)> {
    let pointer = pointer.as_pointer();
    pointer.handle.byte_range(pointer.sizeof(), 0, size)
}

/// A non-owning pointer to the first `byte` among `size` bytes.
pub fn memchr(pointer: &impl PointerType, byte: u8, size: usize) -> Result<Option<Pointer>> {
    let (block, range) = byte_range(pointer, size)?;
    let found = block.read(Extent::Range(range.clone()), |bytes| memchr::memchr(byte, bytes))?;
    Ok(found.map(|at| {
        Pointer::from_handle(Handle::bare(Some(block.clone()), block.base() + range.start + at))
    }))
}

/// Compares `size` bytes, as unsigned numbers.
pub fn memcmp(
    first: &impl PointerType,
    second: &impl PointerType,
    size: usize,
) -> Result<Ordering> {
    let ((first, left), (second, right)) = (byte_range(first, size)?, byte_range(second, size)?);
    Ok(first.read_with(Extent::Range(left), (second, Extent::Range(right)), Ord::cmp)?)
}

/// The same as [`memmove`]: an overlap does no harm.
pub fn memcpy<'a, P: PointerType>(
    target: &'a P,
    source: &impl PointerType,
    size: usize,
) -> Result<&'a P> {
    memmove(target, source, size)
}

/// Copies `size` bytes, and returns `target`. Pointer fields keep their targets.
pub fn memmove<'a, P: PointerType>(
    target: &'a P,
    source: &impl PointerType,
    size: usize,
) -> Result<&'a P> {
    let ((block, to), (source, from)) = (byte_range(target, size)?, byte_range(source, size)?);
    block.copy(to.start, source, from)?;
    Ok(target)
}

/// Sets `size` bytes to `byte`, and returns `target`.
pub fn memset<P: PointerType>(target: &P, byte: u8, size: usize) -> Result<&P> {
    let (block, range) = byte_range(target, size)?;
    block.fill(range, byte)?;
    Ok(target)
}
