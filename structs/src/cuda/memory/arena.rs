//! The memory of allocations that are made while a graph is captured.
//!
//! Each launch of a graph uses the same addresses, so that memory must stay the graph's. The graph
//! owns ordinary blocks, its *backings*, and each allocation is a *part* cut from one of them. A
//! part that is freed during the capture is reused by later allocations of that capture.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pointer_core::extend::BlockBorrow;
use pointer_core::extend::cache::LastUser;

use super::ranges::Ranges;
use super::span::{Span, rounded};

#[derive(Default)]
pub(in crate::cuda) struct Arena {
    /// A span's `region` is the index of its backing in this list.
    backings: Vec<Arc<BlockBorrow<'static>>>,
    /// The bytes of each budget's backings.
    bytes: BTreeMap<LastUser, usize>,
    /// The free spans in each budget's backings. Each budget has backings of its own, so that no
    /// budget reads or pays for another's memory.
    spare: BTreeMap<LastUser, Arc<Mutex<Ranges>>>,
}

pub(in crate::cuda) struct Part {
    pub(super) backing: Arc<BlockBorrow<'static>>,
    pub(in crate::cuda) span: Span,
    spare: Weak<Mutex<Ranges>>,
}

impl Arena {
    /// A part for the current budget, if a backing has space.
    pub(in crate::cuda) fn take(&self, bytes: usize) -> Option<Part> {
        let spare = self.spare.get(&LastUser::current())?;
        let mut ranges = spare.lock();
        let found = ranges.best_fit(rounded(bytes))?;
        let span = ranges.take_front(found, rounded(bytes));
        Some(Part {
            backing: Arc::clone(&self.backings[span.region]),
            span,
            spare: Arc::downgrade(spare),
        })
    }

    /// The size for a new backing that has space for `bytes`. Free parts can join only within one
    /// backing, so a new backing is at least a quarter as large as the budget's earlier ones
    /// together.
    pub(in crate::cuda) fn next_backing_len(&self, bytes: usize) -> usize {
        rounded(bytes.max(self.bytes.get(&LastUser::current()).map_or(0, |own| own / 4)))
    }

    /// Adds a zeroed block that the current budget pays for.
    pub(in crate::cuda) fn add(&mut self, backing: BlockBorrow<'static>, start: usize, len: usize) {
        let span = Span::unknown(start, len, self.backings.len());
        self.spare.entry(LastUser::current()).or_default().lock().insert(span);
        self.backings.push(Arc::new(backing));
        *self.bytes.entry(LastUser::current()).or_default() += len;
    }
}

impl Part {
    /// Makes the part's bytes available again, if the capture is still open.
    pub(super) fn recycle(&self) {
        self.spare.upgrade().inspect(|spare| spare.lock().insert(self.span));
    }
}
