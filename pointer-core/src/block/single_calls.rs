//! Single calls on ranges of bytes. Each holds the latch from its check of the state to its end.
//!
//! The closures passed to these functions run under the latch. So they must take no latch, drop no
//! handle and run no user code.

use std::ops::Range;

use super::Block;
use super::Links;
use super::latch::Latched;
use super::state::Denied;
use super::unbounded::Extent;

impl Block {
    /// Latches two blocks in address order, so that opposite copies cannot deadlock. The second
    /// latch is `None` if the two are the same block.
    #[inline(always)]
    fn latch_both<'a>(&'a self, other: &'a Self) -> (Latched<'a>, Option<Latched<'a>>) {
        if self.0 <= other.0 {
            (self.latch(), (self != other).then(|| other.latch()))
        } else {
            let second = other.latch();
            (self.latch(), Some(second))
        }
    }

    /// Calls `look` with the bytes of an extent.
    #[inline]
    pub(crate) fn read<R>(
        &self,
        extent: Extent,
        look: impl FnOnce(&[u8]) -> R,
    ) -> Result<R, Denied> {
        let latched = self.latch();
        latched.bytes(latched.range_of(extent)?).map(look)
    }

    /// Lets `edit` change the bytes of an extent.
    #[inline]
    pub(crate) fn write<R>(
        &self,
        extent: Extent,
        edit: impl FnOnce(&mut [u8]) -> R,
    ) -> Result<R, Denied> {
        let mut latched = self.latch();
        latched.bytes_mut(latched.range_of(extent)?).map(edit)
    }

    /// Calls `look` with the bytes of `range`, which lies in the payload.
    #[inline]
    pub(crate) fn read_range(
        &self,
        range: Range<usize>,
        look: impl FnOnce(&[u8]),
    ) -> Result<(), Denied> {
        let (len, latched) = (range.len(), self.latch());
        look(latched.bytes(range)?);
        latched.end_call(len);
        Ok(())
    }

    /// Lets `edit` change the bytes of `range`, which lies in the payload.
    #[inline]
    pub(crate) fn write_range(
        &self,
        range: Range<usize>,
        edit: impl FnOnce(&mut [u8]),
    ) -> Result<(), Denied> {
        let (len, mut latched) = (range.len(), self.latch());
        edit(latched.bytes_mut(range)?);
        latched.end_call(len);
        Ok(())
    }

    /// Calls `look` with an extent of this block and an extent of `other`, which may be this block.
    pub(crate) fn read_with<R>(
        &self,
        extent: Extent,
        (other, other_extent): (&Self, Extent),
        look: impl FnOnce(&[u8], &[u8]) -> R,
    ) -> Result<R, Denied> {
        let (own, other) = self.latch_both(other);
        let other = other.as_ref().unwrap_or(&own);
        Ok(look(own.bytes(own.range_of(extent)?)?, other.bytes(other.range_of(other_extent)?)?))
    }

    /// Sets every byte of `range`, and drops the links of the pointer fields in it.
    pub(crate) fn fill(&self, range: Range<usize>, byte: u8) -> Result<(), Denied> {
        let mut latched = self.latch();
        latched.bytes_mut(range.clone())?.fill(byte);
        let forgotten = latched.replace_links(range.clone(), Links::default());
        latched.end_call(range.len());
        drop(forgotten);
        Ok(())
    }

    /// Copies the range `from` of `source` to offset `to`, along with the links of its pointer
    /// fields. The two ranges may overlap.
    pub(crate) fn copy(&self, to: usize, source: &Self, from: Range<usize>) -> Result<(), Denied> {
        let (len, overwritten) = (from.len(), to..to + from.len());
        let (mut own, mut other) = self.latch_both(source);
        own.copy_bytes(to, other.as_ref(), &from)?;
        let forgotten =
            (own.has_links() || other.as_mut().is_some_and(Latched::has_links)).then(|| {
                let links = other.as_mut().unwrap_or(&mut own).copy_links(from, to, self);
                own.replace_links(overwritten, links)
            });
        own.end_call(len);
        other.into_iter().for_each(|other| other.end_call(len));
        drop(forgotten);
        Ok(())
    }
}
