//! What a pointer holds, whatever its element type, and the bounds checks on it.
//!
//! A handle does not know its element type, so its methods take the element's `size` in bytes.

use std::ops::Range;

use crate::base::error::{Error, ErrorKind, Result};
use crate::block::Block;
use crate::block::state::Denied;

/// How a handle takes part in its block's lifetime. It fills a word, because a handle with padding
/// is copied in uneven pieces, which stalls the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub(crate) enum Role {
    /// The handle that the allocation returned, or a clone of that handle.
    Owner,
    /// A view that was made from the owner. It shares the owner's reference count.
    View,
    /// The counterpart of a Java NIO buffer. It has no reference count, and `deallocate` makes only
    /// this handle null.
    Buffer,
    /// A pointer from a field, from `malloc` or from C. It has no reference count.
    Bare,
}

/// If there is a block, `address` is 0 or lies in the block. The user can set the position, limit
/// and capacity to anything, so each access checks them.
#[derive(Clone)]
pub(crate) struct Handle {
    pub(crate) block: Option<Block>,
    pub(crate) address: usize,
    pub(crate) position: usize,
    pub(crate) limit: usize,
    pub(crate) capacity: usize,
    pub(crate) role: Role,
}

impl Handle {
    /// A handle with no reference count, and with limit and capacity 0, as Java gets one from C.
    #[inline]
    pub(crate) const fn bare(block: Option<Block>, address: usize) -> Self {
        Self { block, address, position: 0, limit: 0, capacity: 0, role: Role::Bare }
    }

    /// A trusted view of `address`, with a new unbounded block. The caller must have its own
    /// caller's `unsafe` promise that every access is valid.
    #[inline]
    pub(crate) fn trusted(address: usize) -> Result<Self> {
        Ok(Self::bare((address != 0).then(|| Block::unbounded(None, None)).transpose()?, address))
    }

    #[inline]
    pub(crate) fn owner(block: Block, len: usize) -> Self {
        let address = block.base();
        Self {
            block: Some(block),
            address,
            position: 0,
            limit: len,
            capacity: len,
            role: Role::Owner,
        }
    }

    /// Another handle to the same memory.
    #[inline]
    pub(crate) fn view(&self) -> Self {
        Self { role: if self.role == Role::Owner { Role::View } else { self.role }, ..self.clone() }
    }

    /// The block, if this handle shares its reference count.
    #[inline]
    pub(crate) fn counted(&self) -> Option<&Block> {
        self.block.as_ref().filter(|_| matches!(self.role, Role::Owner | Role::View))
    }

    #[inline]
    pub(crate) fn is_released(&self) -> bool {
        self.block.as_ref().is_some_and(|block| block.state().is_released())
    }

    #[inline]
    pub(crate) fn live_address(&self) -> usize {
        if self.is_released() { 0 } else { self.address }
    }

    /// The block, and the range in it of the `len` bytes that start `offset` bytes after the
    /// position.
    #[inline]
    pub(crate) fn byte_range(
        &self,
        size: usize,
        offset: i128,
        len: usize,
    ) -> Result<(&Block, Range<usize>)> {
        match self.locate(size, offset, len) {
            Some((block, start)) => Ok((block, start..start + len)),
            None => Err(self.access_error(self.position as i128 * size as i128 + offset, len)),
        }
    }

    /// Like [`byte_range`](Self::byte_range), with the start alone and without the error.
    #[inline(always)]
    pub(crate) fn locate(&self, size: usize, offset: i128, len: usize) -> Option<(&Block, usize)> {
        let block = self.block.as_ref().filter(|_| self.address != 0)?;
        let start =
            (self.address - block.base()) as i128 + self.position as i128 * size as i128 + offset;
        let start = usize::try_from(start).ok()?;
        (start.checked_add(len)? <= block.len()).then_some((block, start))
    }

    /// The range from the position to the limit.
    #[inline]
    pub(crate) fn window(&self, size: usize) -> Result<(&Block, Range<usize>)> {
        match self.limit.checked_sub(self.position) {
            Some(len) => self.byte_range(size, 0, len.saturating_mul(size)),
            None => Err(self.position_past_limit()),
        }
    }

    /// Like [`window`](Self::window), but a limit of 0 means one element, if there is one.
    pub(crate) fn window_or_one(&self, size: usize) -> Result<(&Block, Range<usize>)> {
        if self.limit != 0 {
            return self.window(size);
        }
        let (block, start) = self.byte_range(size, 0, 0)?;
        let len = if size <= block.len() - start.start { size } else { 0 };
        Ok((block, start.start..start.start + len))
    }

    /// The address, limit and capacity after a move by `count` elements.
    #[inline(always)]
    pub(crate) fn offset(&self, count: i128, size: usize) -> Result<(usize, usize, usize)> {
        let address = self.moved_address(count * size as i128)?;
        // `moved_address` succeeded, so the count fits in a `usize`.
        let distance = count.unsigned_abs() as usize;
        let shifted = |end: usize| {
            if count < 0 { end.saturating_add(distance) } else { end.saturating_sub(distance) }
        };
        Ok((address, shifted(self.limit), shifted(self.capacity)))
    }

    /// The address moved by `bytes`, which must stay within the block if there is one.
    #[inline(always)]
    pub(crate) fn moved_address(&self, bytes: i128) -> Result<usize> {
        let is_inside = |moved| match &self.block {
            Some(block) => block.reaches(moved) && !block.state().is_released(),
            None => true,
        };
        match usize::try_from(self.address as i128 + bytes) {
            Ok(moved) if (self.address != 0 && is_inside(moved)) || bytes == 0 => Ok(moved),
            _ => Err(Error::leaving_loop(|| match self.block {
                None if self.address != 0 => {
                    Error::new(ErrorKind::OutOfBounds, "the address overflows")
                }
                _ => self.access_error(bytes, 0),
            })),
        }
    }

    /// What C is given: the address of the element at the position, or 0 for a null pointer.
    #[inline]
    pub(crate) fn current_address(&self, size: usize) -> Result<usize> {
        match self.address {
            0 => Ok(0),
            _ if self.is_released() => Err(Denied::Released.into()),
            _ => self.moved_address(self.position as i128 * size as i128),
        }
    }

    #[cold]
    fn position_past_limit(&self) -> Error {
        Error::invalid(format!(
            "the position, {}, is past the limit, {}",
            self.position, self.limit
        ))
    }

    /// The error that says why the `len` bytes that start `from_address` bytes after the address
    /// cannot be accessed.
    #[cold]
    pub(super) fn access_error(&self, from_address: i128, len: usize) -> Error {
        match &self.block {
            _ if self.is_released() => Denied::Released.into(),
            _ if self.address == 0 => Error::new(ErrorKind::NullPointer, "the pointer is null"),
            None => Error::new(
                ErrorKind::Inaccessible,
                format!(
                    "the bounds of address {:#x} are unknown; see assume_capacity and from_c",
                    self.address
                ),
            ),
            Some(block) => {
                let (start, size) =
                    ((self.address - block.base()) as i128 + from_address, block.len());
                let message = format!(
                    "{len} bytes at offset {start} are outside the allocation of {size} bytes"
                );
                Error::new(ErrorKind::OutOfBounds, message)
            }
        }
    }
}

impl From<Denied> for Error {
    #[cold]
    fn from(denied: Denied) -> Self {
        let (kind, message) = match denied {
            Denied::Released => (ErrorKind::Released, "the memory was released"),
            Denied::OffHost => (ErrorKind::Inaccessible, "the host cannot access device memory"),
            Denied::Writing => {
                (ErrorKind::Borrowed, "a write guard or unfinished copy holds the memory")
            }
            Denied::Reading => {
                (ErrorKind::Borrowed, "a read guard or unfinished copy holds the memory")
            }
            Denied::TooManyBorrows => {
                (ErrorKind::Borrowed, "too many guards or calls hold the memory")
            }
        };
        Self::new(kind, message)
    }
}
