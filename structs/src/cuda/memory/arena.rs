//! The memory of allocations that are made while a graph is captured.
//!
//! Each replay uses the same addresses, so they must stay the graph's. The graph owns ordinary
//! blocks, its *backings*, and cuts parts from them. A part that is freed during the capture serves
//! the later work of that capture.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pointer_core::backend::BlockBorrow;
use pointer_core::backend::cache::LastUser;

use super::ranges::Ranges;
use super::span::{Span, rounded};

#[derive(Default)]
pub(in crate::cuda) struct Arena {
    /// A span's region is its place here.
    backings: Vec<Arc<BlockBorrow<'static>>>,
    /// The bytes of each budget's backings.
    bytes: BTreeMap<LastUser, usize>,
    /// Each budget has backings of its own, so that none reads or pays for another's.
    spare: BTreeMap<LastUser, Arc<Mutex<Ranges>>>,
}

pub(in crate::cuda) struct Part {
    pub(super) backing: Arc<BlockBorrow<'static>>,
    pub(in crate::cuda) span: Span,
    spare: Weak<Mutex<Ranges>>,
}

impl Arena {
    /// A part for the current budget, if a backing has room.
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

    /// The size for the next backing. Parts join only within one, so they grow with the graph.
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
    /// Offers the bytes to the rest of the capture, if that is still open.
    pub(super) fn recycle(&self) {
        self.spare.upgrade().inspect(|spare| spare.lock().insert(self.span));
    }
}
