//! The order in which reclaimers are called: the one whose budget holds the most goes first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::base::faults::{contain, report};
use crate::base::refusal::Refusal;
use crate::budget::ledger::tree::{Level, Node, Registration, Serial};

/// The reclaimers that may still be called for one shortage. The key is a reclaimer's bytes and
/// then its age, so the last entry is the next to call.
pub(super) struct ReclaimerOrder(BTreeMap<(u64, Reverse<u64>), Candidate>);

pub(super) struct Candidate {
    pub(super) reclaimer: Arc<Registration>,
    /// An estimate of the bytes that the reclaimer can still free.
    bytes: u64,
    calls: u32,
}

impl ReclaimerOrder {
    /// The reclaimers of `full` and of the budgets below it.
    pub(super) fn new(full: &Arc<Node>, shortage: &Refusal) -> Self {
        let bytes_of = |node: &Arc<Node>| match shortage.physical {
            true => node.bytes_in_ram(),
            false => node.find_level(shortage.kind).map_or(0, Level::held),
        };
        let (reclaimers, mut order) = (full.reclaimers.members(), Self(BTreeMap::new()));
        let nodes: HashMap<Serial, _> =
            reclaimers.iter().map(|it| (it.node.serial, &it.node)).collect();
        // Bytes in a descendant that has its own reclaimer count for that reclaimer alone. `below`
        // sums those bytes for the nearest ancestor with a reclaimer, so they can be subtracted
        // there.
        let mut below = HashMap::<Serial, u64>::new();
        for node in nodes.values() {
            if let Some(above) = node.lineage().skip(1).find(|it| nodes.contains_key(&it.serial)) {
                let sum = below.entry(above.serial).or_default();
                *sum = sum.saturating_add(bytes_of(node));
            }
        }
        for reclaimer in reclaimers {
            let below = below.get(&reclaimer.node.serial).copied().unwrap_or(0);
            let bytes = bytes_of(&reclaimer.node).saturating_sub(below);
            order.add(Candidate { reclaimer, bytes, calls: 0 });
        }
        order
    }

    pub(super) fn next(&mut self) -> Option<Candidate> {
        Some(self.0.pop_last()?.1)
    }

    /// Gives a reclaimer that has freed something another turn, unless it has had `most_calls`.
    pub(super) fn after_call(&mut self, mut candidate: Candidate, freed: u64, most_calls: u32) {
        (candidate.bytes, candidate.calls) =
            (candidate.bytes.saturating_sub(freed), candidate.calls + 1);
        if freed > 0 && candidate.calls < most_calls {
            self.add(candidate)
        } else {
            candidate.end()
        }
    }

    fn add(&mut self, candidate: Candidate) {
        self.0.insert((candidate.bytes, Reverse(candidate.reclaimer.number)), candidate);
    }
}

impl Drop for ReclaimerOrder {
    fn drop(&mut self) {
        std::mem::take(&mut self.0).into_values().for_each(Candidate::end);
    }
}

impl Candidate {
    /// Drops the reference to the reclaimer. If the reclaimer was removed meanwhile, this reference
    /// is the last. The drop of its closure is then user code, and may panic.
    fn end(self) {
        report(contain("a reclaimer's drop", || drop(self.reclaimer)));
    }
}
