//! Asks a cache of free spans to free some of them. In a shortage, the cache is drained in this way
//! before any reclaimer runs.

use std::sync::OnceLock;

use super::shortage::Shortage;
use crate::base::refusal::MemoryKind;

/// How long a cache may wait for a device to finish with its free spans.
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

/// Registers the function that frees cached bytes. Calls after the first have no effect.
pub fn set_drain(drain: Drain) {
    DRAIN.get_or_init(|| drain);
}

/// Asks the cache to free the bytes that `shortage` lacks, and returns how many it freed. `None` if
/// draining the cache cannot help.
pub(super) fn drain_for(shortage: &Shortage, patience: Patience) -> Option<u64> {
    let (drain, figures) = (DRAIN.get()?, &shortage.figures);
    let kind = if figures.physical { MemoryKind::Pinned } else { figures.kind };
    let needed = figures.pressure().needed_bytes();
    let is_counted = figures.physical || (shortage.node.depth == 0 && kind != MemoryKind::Host);
    let is_worth_it = patience == Patience::Brief || figures.physical || figures.cached >= needed;
    (is_counted && is_worth_it).then(|| drain(kind, needed, patience))
}
