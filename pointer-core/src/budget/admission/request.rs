//! A charge that is asked for. Unlike a `Claim`, a request takes no reference count of its budget,
//! so it is cheap enough for every allocation.

use std::panic::Location;
use std::sync::Arc;

use super::bookings::Claim;
use super::current::{current_serial, with_current};
use super::handle::BudgetRef;
use crate::base::refusal::MemoryKind;
use crate::budget::credit::wallets::Key;
use crate::budget::ledger::receipt::{Origin, Receipt, Sample, Tally};
use crate::budget::ledger::switches::{any_counts_overhead, tracks_call_sites};
use crate::budget::ledger::tree::Node;
use crate::os::clock::coarse_millis;

/// The budget that is to be charged.
#[derive(Clone, Copy)]
pub(crate) enum Payer<'a> {
    Current,
    Named(&'a BudgetRef),
}

impl Payer<'_> {
    fn with_node<R>(self, look: impl Fn(&Arc<Node>) -> R) -> R {
        match self {
            Self::Current => with_current(|budget| look(budget.node())),
            Self::Named(budget) => look(budget.node()),
        }
    }

    #[inline]
    pub(crate) fn counts_overhead(self) -> bool {
        any_counts_overhead() && self.with_node(Node::counts_overhead)
    }

    pub(crate) fn node(self) -> Arc<Node> {
        self.with_node(Arc::clone)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) payer: Payer<'a>,
    pub(crate) kind: MemoryKind,
    pub(crate) site: Option<&'static Location<'static>>,
    pub(crate) bytes: u64,
    pub(crate) tally: Tally,
}

impl<'a> Request<'a> {
    #[inline]
    pub(crate) fn new(
        payer: Payer<'a>,
        kind: MemoryKind,
        bytes: u64,
        caller: &'static Location<'static>,
    ) -> Self {
        let site = tracks_call_sites().then_some(caller);
        let births = site.map_or(0, |_| coarse_millis() & Receipt::BIRTH_MASK);
        Self { payer, kind, site, bytes, tally: Tally { count: 1, births } }
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> Key {
        let serial = match self.payer {
            Payer::Current => current_serial(),
            Payer::Named(budget) => budget.serial(),
        };
        Key::new(serial, self.kind, self.site)
    }

    pub(crate) fn into_claim(self, sample: Option<Sample>) -> Claim {
        let Self { payer, kind, site, bytes, tally } = self;
        Claim { node: payer.node(), kind, origin: Origin { site, sample }, bytes, tally }
    }
}
