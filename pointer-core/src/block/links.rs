//! The side table: which block each pointer field was last set to.
//!
//! The bytes of a field are untrusted, since C or a cast can overwrite them. The table only keeps
//! targets alive and lends their bounds to an address that lies within them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::latch::Latched;
use super::state::Denied;
use super::{Block, Owned};

const FIELD_BYTES: usize = size_of::<usize>();

/// Targets by the offset of their field. Never dropped under a latch, as that may free them.
#[derive(Default)]
pub(super) struct Links(BTreeMap<usize, Target>);

#[derive(Clone)]
enum Target {
    Other(Block),
    /// A counted handle to itself would keep the block alive for good.
    Itself,
}

impl Target {
    fn new(target: &Block, holder: &Block) -> Self {
        if target == holder { Self::Itself } else { Self::Other(target.clone()) }
    }

    fn block<'a>(&'a self, holder: &'a Block) -> &'a Block {
        match self {
            Self::Other(block) => block,
            Self::Itself => holder,
        }
    }
}

impl Links {
    /// Takes out the fields that overlap `range`.
    pub(super) fn remove(&mut self, range: Range<usize>) -> Self {
        if range.is_empty() {
            return Self::default();
        }
        let touched = range.start.saturating_sub(FIELD_BYTES - 1)..range.end;
        let offsets: Vec<usize> = self.0.range(touched).map(|(&offset, _)| offset).collect();
        Self(offsets.iter().filter_map(|offset| self.0.remove_entry(offset)).collect())
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn into_blocks(self) -> impl Iterator<Item = Block> {
        self.0.into_values().filter_map(|target| match target {
            Target::Other(block) => Some(block),
            Target::Itself => None,
        })
    }
}

impl Latched<'_> {
    #[inline]
    pub(super) fn has_links(&mut self) -> bool {
        self.with_owned(|owned| owned.extra.as_ref().is_some_and(|extra| !extra.links.is_empty()))
    }

    /// The fields that lie wholly in `from`, as they would be at `to` in `holder`.
    pub(super) fn copy_links(&mut self, from: Range<usize>, to: usize, holder: &Block) -> Links {
        let source = self.block();
        self.with_owned(|owned| {
            let Some(extra) = &owned.extra else { return Links::default() };
            let whole =
                extra.links.0.range(from.clone()).filter(|&(at, _)| at + FIELD_BYTES <= from.end);
            let moved = whole.map(|(at, target)| {
                (at - from.start + to, Target::new(target.block(source), holder))
            });
            Links(moved.collect())
        })
    }

    /// Puts `links` in place of the fields that overlap `range`, and returns those.
    pub(super) fn replace_links(&mut self, range: Range<usize>, links: Links) -> Links {
        self.with_owned(|owned| {
            if owned.extra.is_none() && links.is_empty() {
                return links;
            }
            let table = &mut owned.extra.get_or_insert_default().links;
            let replaced = table.remove(range);
            table.0.extend(links.0);
            replaced
        })
    }
}

impl Block {
    /// Writes `address` at offset `at`, and keeps `target` alive from there.
    pub(crate) fn link(
        &self,
        at: usize,
        address: usize,
        target: Option<&Self>,
    ) -> Result<(), Denied> {
        // `target` is declared first, so that it is dropped after the latch.
        let mut target = target.map(|target| Target::new(target, self));
        let mut latched = self.latch();
        latched.store(at, address)?;
        // Setting a field again is the usual case, and leaves the old target in `target`.
        let swap = |owned: &mut Owned| {
            let old = owned.extra.as_mut()?.links.0.get_mut(&at)?;
            target.as_mut().map(|target| std::mem::swap(old, target))
        };
        if latched.with_owned(swap).is_none() {
            let link = Links(target.take().map(|target| (at, target)).into_iter().collect());
            let replaced = latched.replace_links(at..at + FIELD_BYTES, link);
            drop((latched, replaced));
        }
        Ok(())
    }

    /// The address at offset `at`, and the block that the field was set to if it is still in there.
    pub(crate) fn follow(&self, at: usize) -> Result<(usize, Option<Self>), Denied> {
        let mut latched = self.latch();
        let address = latched.load(at)?;
        let target = latched.with_owned(|owned| {
            let target = owned.extra.as_ref()?.links.0.get(&at)?.block(self);
            target.reaches(address).then(|| target.clone())
        });
        Ok((address, target))
    }
}
