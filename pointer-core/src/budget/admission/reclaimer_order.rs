//! The order in which reclaimers are called: the one whose budget holds the most goes first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::base::faults::{contain, report};
use crate::base::refusal::Refusal;
use crate::budget::ledger::tree::{Level, Node, Registration, Serial};

/// The reclaimers that may still be called for one shortage, by their bytes and then their age.
pub(super) struct ReclaimerOrder(BTreeMap<(u64, Reverse<u64>), Candidate>);

pub(super) struct Candidate {
    pub(super) reclaimer: Arc<Registration>,
    /// What the reclaimer is taken to have left.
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
        // What a budget further down answers for is not its ancestor's to give.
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
    /// If the reclaimer was removed meanwhile, this drops what it captured.
    fn end(self) {
        report(contain("a reclaimer's drop", || drop(self.reclaimer)));
    }
}
