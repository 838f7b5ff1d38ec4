//! Borrows that keep memory for as long as a driver uses it.

use std::borrow::Cow;
use std::fmt;

use super::PointerType;
use crate::base::error::Result;
use crate::block::Block;
use crate::block::borrow::WithDeallocator;
use crate::block::deallocator::Disposer;
use crate::block::state::Access;

/// Keeps a whole allocation, host or device, from being freed.
pub struct BlockBorrow<'a>(WithDeallocator<Cow<'a, Block>>);

impl<'a> BlockBorrow<'a> {
    /// Checks that `bytes` bytes lie at `pointer`'s position, and borrows the allocation for
    /// `access`.
    #[inline]
    pub fn new(pointer: &'a impl PointerType, bytes: usize, access: Access) -> Result<Self> {
        Self::with_address(pointer, bytes, access).map(|(borrow, _)| borrow)
    }

    /// Like [`new`](Self::new), and also gives the address of those bytes.
    #[inline(always)]
    pub fn with_address(
        pointer: &'a impl PointerType,
        bytes: usize,
        access: Access,
    ) -> Result<(Self, usize)> {
        let pointer = pointer.as_pointer();
        let (block, range) = pointer.handle.byte_range(pointer.sizeof(), 0, bytes)?;
        Ok((Self(WithDeallocator::new(Cow::Borrowed(block), access)?), block.base() + range.start))
    }

    #[inline]
    fn block(&self) -> &Block {
        self.0.borrowed().block()
    }

    /// The kind of this borrow.
    pub fn access(&self) -> Access {
        self.0.borrowed().access()
    }

    /// Another borrow of the same allocation, which can outlive the pointer. It works even if the
    /// allocation has been released since.
    pub fn again(&self, access: Access) -> Result<BlockBorrow<'static>> {
        Ok(BlockBorrow(self.0.again(Cow::Owned, access)?))
    }

    /// A number that no other allocation has while this borrow lives.
    #[inline]
    pub fn key(&self) -> usize {
        self.block().key()
    }

    /// Whether the memory belongs to a device.
    #[inline]
    pub fn is_on_device(&self) -> bool {
        self.block().state().is_off_host()
    }

    /// Whether many more anchors could be taken before a call would fail for lack of one.
    pub fn has_anchors_to_spare(&self) -> bool {
        self.block().state().has_anchors_to_spare()
    }

    /// Turns a read borrow into a write borrow, if no other reader is left.
    pub fn upgrade(&mut self) -> Result<()> {
        Ok(self.0.upgrade()?)
    }

    /// The allocation's deallocator, if it is a `D`.
    #[inline]
    pub fn deallocator<D: Disposer + Sync>(&self) -> Option<&D> {
        self.0.deallocator()
    }
}

impl fmt::Debug for BlockBorrow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BlockBorrow({:#x}, {:?})", self.block().base(), self.access())
    }
}
