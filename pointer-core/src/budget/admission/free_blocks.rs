//! The way to a backend's cache of free blocks, which gives way before anybody else has to.

use std::sync::OnceLock;

use super::shortage::Shortage;
use crate::base::refusal::MemoryKind;

/// How long a cache may wait for a device to finish with its free blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Reclaimers may still help, so a long kernel is not waited for.
    Brief,
    /// The only alternative is a refusal.
    Unlimited,
}

/// Frees about this many cached bytes of a kind, and returns how many it freed.
pub type Drain = fn(MemoryKind, u64, Patience) -> u64;

static DRAIN: OnceLock<Drain> = OnceLock::new();

/// Names the function that frees cached bytes. The first call counts.
pub fn set_drain(drain: Drain) {
    DRAIN.get_or_init(|| drain);
}

/// Asks the cache for what `shortage` lacks. `None` if cached bytes play no part in the shortage.
pub(super) fn drain_for(shortage: &Shortage, patience: Patience) -> Option<u64> {
    let (drain, figures) = (DRAIN.get()?, &shortage.figures);
    let kind = if figures.physical { MemoryKind::Pinned } else { figures.kind };
    let needed = figures.pressure().needed_bytes();
    let is_counted = figures.physical || (shortage.node.depth == 0 && kind != MemoryKind::Host);
    let is_worth_it = patience == Patience::Brief || figures.physical || figures.cached >= needed;
    (is_counted && is_worth_it).then(|| drain(kind, needed, patience))
}
