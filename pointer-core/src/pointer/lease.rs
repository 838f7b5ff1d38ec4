//! Sharing an allocation with another runtime, which has lifetimes of its own.

use std::fmt;
use std::ops::Range;

use super::handle::{Handle, Role};
use super::{BytePointer, Pointer, PointerType};
use crate::base::error::{Error, ErrorKind, Result};
use crate::block::Block;
use crate::block::borrow::Borrowed;
use crate::block::state::Access;
use crate::block::weak::WeakBlock;

/// Keeps a whole allocation from being freed, even after a release. It is an anchor, so it excludes
/// no access.
pub struct Lease(Borrowed<Block>);

/// A weak reference to an allocation: it can find the allocation again, but does not keep it alive.
pub struct Watch(WeakBlock);

impl Lease {
    /// Leases the allocation that `pointer` points into, whatever its position.
    pub fn new(pointer: &impl PointerType) -> Result<Self> {
        Ok(Self(Borrowed::new(block_of(pointer)?.clone(), Access::Anchor, Access::Anchor)?))
    }

    /// Where the allocation lies.
    pub fn addresses(&self) -> Range<usize> {
        let block = self.0.block();
        block.base()..block.base() + block.len()
    }

    /// The address of the block's header. Unlike the address of the bytes, it is unique even for an
    /// empty allocation.
    pub fn key(&self) -> usize {
        self.0.block().key()
    }

    /// A view of the whole allocation. It is null if that was released.
    pub fn pointer(&self) -> BytePointer {
        whole(self.0.block().clone())
    }

    /// A pointer to the bytes of a released allocation, whose own handles stay null.
    ///
    /// The pointer is in no scope and has no charge, since the bytes are still pending in their
    /// budget. The pointer keeps the bytes and `companion` alive until it is released.
    ///
    /// # Errors
    /// If the allocation was not released, or a guard or an earlier such pointer still has it.
    pub fn reopen(&self, companion: impl Send + 'static) -> Result<BytePointer> {
        self.0.reopen(companion).map(whole)
    }
}

impl Watch {
    /// Watches the allocation that `pointer` points into. An allocation can have up to 254 watches.
    pub fn new(pointer: &impl PointerType) -> Result<Self> {
        block_of(pointer)?.downgrade().map(Self)
    }

    /// A view of the whole allocation, unless it was released or its last handle is gone.
    pub fn upgrade(&self) -> Option<BytePointer> {
        if self.0.is_released() { None } else { self.0.upgrade().map(whole) }
    }

    /// Whether no handle, guard or lease can reach the allocation any more. That is final.
    pub fn has_ended(&self) -> bool {
        self.0.has_ended()
    }

    /// Whether `lease` is on the watched allocation.
    pub fn is_on(&self, lease: &Lease) -> bool {
        self.0.refers_to(lease.0.block())
    }
}

fn block_of(pointer: &impl PointerType) -> Result<&Block> {
    // With an element size of 0, `byte_range` ignores the position.
    let (block, _) = pointer.as_pointer().handle.byte_range(0, 0, 0)?;
    let no_bounds = || Error::new(ErrorKind::Inaccessible, "a trusted view has no bounds to share");
    Some(block).filter(|block| !block.is_unbounded()).ok_or_else(no_bounds)
}

fn whole(block: Block) -> BytePointer {
    let len = block.len();
    Pointer::from_handle(Handle { role: Role::View, ..Handle::owner(block, len) })
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lease({:x?})", self.addresses())
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("has_ended", &self.has_ended()).finish()
    }
}
