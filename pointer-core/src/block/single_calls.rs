//! Single calls on many bytes, which hold the latch from their check to their end.
//!
//! The closures here are the crate's own. They take no latch, drop no handle and run no user code.

use std::ops::Range;

use super::Block;
use super::latch::Latched;
use super::links::Links;
use super::state::Denied;

impl Block {
    /// Latches two different blocks in address order, so that opposite copies cannot deadlock.
    #[inline(always)]
    fn latch_with<'a>(&'a self, other: &'a Self) -> (Latched<'a>, Latched<'a>) {
        if self.0 < other.0 {
            (self.latch(), other.latch())
        } else {
            let second = other.latch();
            (self.latch(), second)
        }
    }

    /// Shows `look` the whole payload.
    #[inline]
    pub(crate) fn read<R>(&self, look: impl FnOnce(&[u8]) -> R) -> Result<R, Denied> {
        self.latch().bytes().map(look)
    }

    /// Lets `edit` change the whole payload.
    #[inline]
    pub(crate) fn write<R>(&self, edit: impl FnOnce(&mut [u8]) -> R) -> Result<R, Denied> {
        self.latch().bytes_mut().map(edit)
    }

    /// Shows `look` the bytes of `range`, which lies in the payload.
    #[inline]
    pub(crate) fn read_range(
        &self,
        range: Range<usize>,
        look: impl FnOnce(&[u8]),
    ) -> Result<(), Denied> {
        let (len, latched) = (range.len(), self.latch());
        look(&latched.bytes()?[range]);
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
        edit(&mut latched.bytes_mut()?[range]);
        latched.end_call(len);
        Ok(())
    }

    /// Shows `look` this payload and `other`'s, which may be the same.
    pub(crate) fn read_with<R>(
        &self,
        other: &Self,
        look: impl FnOnce(&[u8], &[u8]) -> R,
    ) -> Result<R, Denied> {
        if self == other {
            return self.read(|bytes| look(bytes, bytes));
        }
        let (own, other) = self.latch_with(other);
        Ok(look(own.bytes()?, other.bytes()?))
    }

    /// Sets every byte of `range`, which forgets the pointer fields in it.
    pub(crate) fn fill(&self, range: Range<usize>, byte: u8) -> Result<(), Denied> {
        let mut latched = self.latch();
        latched.bytes_mut()?[range.clone()].fill(byte);
        let forgotten = latched.replace_links(range.clone(), Links::default());
        latched.end_call(range.len());
        drop(forgotten);
        Ok(())
    }

    /// Copies `from` of `source` to `to`, with its pointer fields. The two may overlap.
    pub(crate) fn copy(&self, to: usize, source: &Self, from: Range<usize>) -> Result<(), Denied> {
        let (len, overwritten) = (from.len(), to..to + from.len());
        let (mut own, mut other) = match self == source {
            true => (self.latch(), None),
            false => {
                let (own, other) = self.latch_with(source);
                (own, Some(other))
            }
        };
        match &other {
            None => own.bytes_mut()?.copy_within(from.clone(), to),
            Some(other) => {
                own.bytes_mut()?[overwritten.clone()].copy_from_slice(&other.bytes()?[from.clone()])
            }
        }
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
