//! The free memory of one stream.
//!
//! Two rules go with a list's lock:
//!
//! - No `Work`, `Users` or `Served` may be dropped under the lock, because that can run a user's
//!   code.
//! - A charge is parked or unparked under the lock, in one step with its span's move into or out
//!   of the list. A drain therefore finds every byte that counts as cached.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use pointer_core::extend::cache::{LastUser, Served, unpark};
use pointer_core::{MemoryKind, Reservation};

use super::driver::segment_len;
use super::ranges::{Found, Ranges, Ticket};
use super::span::{Span, shelf_of};
use crate::cuda::ordering::queue::{Epoch, Queue};
use crate::cuda::ordering::users::{Users, Work};

/// A request for a block's span.
pub(super) struct Wanted {
    pub(super) kind: MemoryKind,
    /// The block's size, after rounding.
    pub(super) len: usize,
    /// What the current budget pays, which is `len` at most.
    pub(super) charged: u64,
    /// The current budget.
    pub(super) user: LastUser,
    /// If the block has to be zeroed, up to this many free bytes after it are zeroed too.
    pub(super) lookahead: usize,
    pub(super) caller: &'static Location<'static>,
}

/// A span that was carved from a list, with the ticket by which it returns there.
#[derive(Clone, Copy)]
pub(in crate::cuda) struct Carving {
    pub(super) span: Span,
    pub(super) ticket: Ticket,
    /// The bytes that a budget is charged for. The rest of the span still counts as cached.
    pub(super) charged: u64,
}

/// A carved span with its charge, and the bytes after it that are to be zeroed along with it.
pub(super) struct Taken {
    pub(super) carving: Carving,
    pub(super) lookahead: Option<Carving>,
    pub(super) charge: Reservation,
}

/// Why a list could not serve a request.
pub(super) enum Missed {
    NoFit,
    /// A span fits, but the budget cannot be charged until something is freed.
    Unpaid,
}

/// A freed block's span that other streams may still use.
pub(super) struct Retired {
    pub(super) span: Span,
    pub(super) work: Vec<Work>,
}

/// The free memory of one stream, or a pool's common list. The alignment gives each list its own
/// cache lines, so that one stream's allocations do not slow another's.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct FreeList {
    pub(super) number: usize,
    stock: Mutex<Stock>,
}

/// What a list's lock protects.
#[derive(Default)]
pub(super) struct Stock {
    /// The stream that owns the list, and can reuse `free` at once. If there is no such stream, no
    /// unfinished work uses `free`.
    pub(super) queue: Option<Arc<Queue>>,
    /// Goes up each time a stream gives the list up. A freed block compares this number with its
    /// own to find out whether the list is still its stream's.
    pub(super) lease: u64,
    pub(super) free: Ranges,
    /// No span of `free` has a later epoch.
    pub(super) newest: Epoch,
    /// What `newest` was at the last sweep.
    pub(super) swept: Epoch,
    /// The boxed `Allocation`s of freed blocks. The next blocks reuse them, which saves a heap
    /// allocation.
    pub(super) records: Vec<Box<dyn Any + Send>>,
    retired: VecDeque<Retired>,
    retired_bytes: usize,
}

impl Wanted {
    /// Turns cached bytes into a charge of the current budget, if nothing has to be freed for that.
    /// The caller drops the `Served` after it has released the list's lock.
    #[inline(always)]
    pub(super) fn pay(&self, woken_after_the_lock: &mut Served) -> Option<Reservation> {
        unpark(self.kind, self.charged, self.caller, woken_after_the_lock)
    }
}

impl FreeList {
    pub(super) fn new(number: usize) -> Self {
        Self { number, stock: Mutex::default() }
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock()
    }

    pub(super) fn take(&self, wanted: &Wanted) -> Result<Taken, Missed> {
        let mut woken_after_the_lock = Served::default();
        let mut stock = self.lock();
        let found = stock.fit(wanted).ok_or(Missed::NoFit)?;
        let charge = wanted.pay(&mut woken_after_the_lock).ok_or(Missed::Unpaid)?;
        Ok(stock.carve(found, wanted, charge))
    }

    /// Adds a span that has been paid for, and carves the request from it.
    pub(super) fn take_from(&self, span: Span, wanted: &Wanted, charge: Reservation) -> Taken {
        let (mut stock, span) = (self.lock(), span.passed_to(wanted.user));
        let ticket = stock.free.adopt(span);
        let found = stock.take_back(Carving { span, ticket, charged: 0 });
        stock.carve(found, wanted, charge)
    }

    /// Looks at the first `most` retired spans, and frees those whose work is over. The others
    /// move to the back, so that spans that wait for a slow stream do not hide the rest.
    pub(super) fn settle(&self, most: usize) {
        let mut awaited = Vec::new();
        self.lock().add_awaited(most, &mut awaited);
        if awaited.is_empty() {
            return;
        }
        // The driver is asked outside the lock. Each queue remembers the answer for
        // `is_known_done`.
        awaited.iter().for_each(|work| _ = work.is_running());
        let mut dropped_after_the_lock = Vec::new();
        let mut stock = self.lock();
        for _ in 0..most.min(stock.retired.len()) {
            let Some(retired) = stock.take_oldest_retired() else { break };
            if retired.work.iter().all(Work::is_known_done) {
                stock.insert(retired.span);
                dropped_after_the_lock.push(retired.work);
            } else {
                stock.keep(retired.span, retired.work);
            }
        }
    }
}

impl Stock {
    /// The number of retired spans, and their bytes.
    pub(super) fn retired_totals(&self) -> (usize, usize) {
        (self.retired.len(), self.retired_bytes)
    }

    /// The best fit on the budget's own shelf, or else on any shelf. A whole span cannot be split,
    /// so it fits only if it is not much larger than the block.
    pub(super) fn fit(&mut self, wanted: &Wanted) -> Option<Found> {
        let Wanted { kind, len, user, .. } = *wanted;
        let most = segment_len(kind, len).max(len + len / 8);
        let best = |free: &Ranges| {
            let serves =
                |found: &Found| !free.get(*found).is_whole() || free.get(*found).len <= most;
            let own = free.best_fit_on(shelf_of(user), len).filter(serves);
            own.or_else(|| free.best_fit(len).filter(serves))
        };
        best(&self.free).or_else(|| {
            self.free.close_seams();
            best(&self.free)
        })
    }

    /// A fit that needs no zeroing and can be split, as the fast path requires.
    #[inline(always)]
    pub(super) fn clean_fit(&self, wanted: &Wanted) -> Option<Found> {
        self.free.best_fit_on(shelf_of(wanted.user), wanted.len).filter(|&found| {
            let span = self.free.get(found);
            span.clean_for(wanted.user) >= wanted.len && !span.is_whole()
        })
    }

    fn carve(&mut self, found: Found, wanted: &Wanted, charge: Reservation) -> Taken {
        let span = *self.free.get(found);
        let len = if span.is_whole() { span.len } else { wanted.len };
        let looks_ahead =
            wanted.lookahead > 0 && span.len > len && span.clean_for(wanted.user) < len;
        let (span, ticket) = self.free.carve(found, len);
        let rest = self.free.after(ticket).filter(|_| looks_ahead);
        let lookahead = rest.map(|rest| self.free.carve(rest, wanted.lookahead));
        Taken {
            carving: Carving { span, ticket, charged: wanted.charged },
            lookahead: lookahead.map(|(span, ticket)| Carving { span, ticket, charged: 0 }),
            charge,
        }
    }

    pub(super) fn insert(&mut self, span: Span) {
        self.newest = self.newest.max(span.epoch);
        self.free.insert(span);
    }

    #[inline(always)]
    pub(super) fn take_back(&mut self, Carving { span, ticket, .. }: Carving) -> Found {
        self.newest = self.newest.max(span.epoch);
        self.free.take_back(ticket, span)
    }

    /// Adds a span that has no ticket in this list. It is retired if another stream among
    /// its `users` has unfinished work, and is free at once otherwise.
    pub(super) fn keep_after(&mut self, span: Span, users: &Users) {
        let (epoch, others) = users.unfinished(self.queue.as_deref());
        self.keep(Span { epoch, ..span }, others);
    }

    /// Adds `span` as free, or as retired if there is `work` to wait for.
    pub(super) fn keep(&mut self, span: Span, work: Vec<Work>) {
        if work.is_empty() {
            return self.insert(span);
        }
        self.retired_bytes += span.len;
        self.retired.push_back(Retired { span, work });
    }

    pub(super) fn take_oldest_retired(&mut self) -> Option<Retired> {
        self.retired.pop_front().inspect(|retired| self.retired_bytes -= retired.span.len)
    }

    /// The stream's work on `free`, unless that is known to be over.
    pub(super) fn own_work(&self) -> Option<Work> {
        let is_pending = |queue: &&Arc<Queue>| !self.free.is_empty() && queue.done() < self.newest;
        let queue = Arc::clone(self.queue.as_ref().filter(is_pending)?);
        Some(Work { queue, epoch: self.newest })
    }

    /// Adds to `awaited` the work that the first `most` retired spans wait for.
    pub(super) fn add_awaited(&self, most: usize, awaited: &mut Vec<Work>) {
        let work = self.retired.iter().take(most).flat_map(|retired| &retired.work);
        work.for_each(|work| work.merge_into(awaited));
    }

    /// Moves the spans that the stream has finished with to `common`.
    pub(super) fn give_finished(&mut self, common: &mut Self) {
        let done = self.done();
        let spans = self.free.take_all(|span| span.epoch <= done);
        spans.into_iter().for_each(|span| common.insert(Span { epoch: 0, ..span }));
    }

    /// Moves everything to `common`. Spans that work may still use are retired there until that
    /// work is over.
    pub(super) fn give_all(&mut self, common: &mut Self) {
        self.give_finished(common);
        let free = self.free.take_all(|_| true);
        let free = free.into_iter().map(|span| Retired { span, work: Vec::new() });
        self.retired_bytes = 0;
        for Retired { span, mut work } in std::mem::take(&mut self.retired).into_iter().chain(free)
        {
            work.extend(self.queue.clone().map(|queue| Work { queue, epoch: span.epoch }));
            common.keep(Span { epoch: 0, ..span }, work);
        }
    }

    /// Moves the bytes that have been free since the last sweep to `common`, and counts the rest as
    /// cold from now on.
    pub(super) fn give_cold(&mut self, common: &mut Self) {
        let (done, swept) = (self.done(), self.swept);
        let has_cold_end = |span: &Span| span.warm < span.len && span.epoch.min(swept) <= done;
        for mut span in self.free.take_all(has_cold_end) {
            self.free.insert(span.cut_front(span.warm));
            common.insert(Span { epoch: 0, ..span });
        }
        self.free.cool();
        self.records = Vec::new();
        self.swept = self.newest;
    }

    fn done(&self) -> Epoch {
        self.queue.as_ref().map_or(Epoch::MAX, |queue| queue.done())
    }
}
