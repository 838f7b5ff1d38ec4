//! Snapshots and differences as one flat list, from which a profile or a flame graph is built.

use pointer_core::MemoryKind;

use super::difference::saturate;
use super::table::UNTRACKED;
use super::{Difference, Frame, Snapshot};

/// The part of one call site's memory that one stack accounts for.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    pub(super) budget: &'a str,
    pub(super) kind: MemoryKind,
    pub(super) location: &'a str,
    /// Empty for what no stack accounts for.
    pub(super) frames: &'a [Frame],
    pub(super) bytes: i64,
    #[cfg_attr(not(feature = "pprof"), allow(dead_code))]
    pub(super) count: i64,
}

impl<'a> Share<'a> {
    /// Splits this share, which is a whole call site, into `shares`: one for each of `stacks`, and
    /// one for whatever the stacks do not account for.
    fn split(
        mut self,
        stacks: impl Iterator<Item = (&'a [Frame], [i64; 2])>,
        shares: &mut Vec<Self>,
    ) {
        for (frames, [bytes, count]) in stacks {
            shares.push(Self { frames, bytes, count, ..self });
            (self.bytes, self.count) =
                (self.bytes.saturating_sub(bytes), self.count.saturating_sub(count));
        }
        shares.extend((self.bytes != 0 || self.count != 0).then_some(self));
    }
}

impl Snapshot {
    pub(super) fn shares(&self) -> Vec<Share<'_>> {
        let signed = |figures: [u64; 2]| figures.map(|figure| saturate(figure.into()));
        let mut shares = Vec::new();
        for site in &self.call_sites {
            let ([bytes, count], location) =
                (signed([site.bytes, site.count]), site.location().unwrap_or(UNTRACKED));
            let stacks = site.stacks.iter().map(|it| (it.frames(), signed([it.bytes, it.count])));
            Share { budget: site.budget(), kind: site.kind, location, frames: &[], bytes, count }
                .split(stacks, &mut shares);
        }
        shares
    }
}

impl Difference {
    pub(super) fn shares(&self) -> Vec<Share<'_>> {
        let mut shares = Vec::new();
        for site in self.call_sites() {
            let (bytes, count, location) =
                (site.bytes(), site.count(), site.location().unwrap_or(UNTRACKED));
            let stacks = site.stacks.iter().map(|(frames, growth)| (&frames[..], *growth));
            Share { budget: site.budget(), kind: site.kind(), location, frames: &[], bytes, count }
                .split(stacks, &mut shares);
        }
        shares
    }
}
