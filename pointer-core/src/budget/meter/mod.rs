//! Each thread's meter, which counts the heap allocations that the thread makes and frees.
//!
//! The allocator calls the meter, so nothing here waits for more than a recall, runs user code or unwinds. Most
//! calls only count in one of the thread's [batches]. To *post* bytes is to add them to a budget's heap
//! account in the ledger. Each allocation carries a tag that names that account.
//!
//! The meter closes a batch when it is full, when the thread changes its budget or visits the ledger,
//! and when the thread ends.

#![allow(unsafe_code)]

pub(crate) mod batches;
pub(crate) mod tag;

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::batches::{BATCH_BYTES, Batch, Batches, NO_BATCHES, post};
use self::tag::Tag;
use super::credit::loans::suspend;
use super::ledger::heap_accounts::ROOT_HEAP_ACCOUNT;
use super::ledger::routes::Route;
use super::ledger::tree::{Flag, Level, Node};
use super::sampling::Countdown;
use crate::base::refusal::{Heap, MemoryKind};
use crate::base::sync::per_thread;
use crate::base::threads::ExitHook;
use crate::os::heap::recycled;

/// Requests of up to this size may use the [`LEEWAY`].
#[cfg(charges_malloc)]
const SMALL_REQUEST: u64 = 512;
/// The bytes that small requests may take beyond the limit while a [`Fallible`] lives. They get
/// this much before `malloc` first returns null, and this much again afterwards.
///
/// Libraries need a little memory to report a failure.
const LEEWAY: u64 = 16 << 10;
/// A batch of charges takes at most this share of the room, so that it leaves most to other threads.
const CREDIT_SHARE: i128 = 4;

/// One thread's batches and settings. The arrays are indexed by [`Heap`].
///
/// A meter has no destructor, so it works at any moment of a thread's life.
struct Meter {
    /// Always a `&'static`. Rust 1.88 allows a constant only a raw pointer to a mutable static.
    batches: Cell<*const Batches>,
    /// What each batch of charges had when it opened.
    credit: [Cell<u64>; 2],
    to_sample: [Countdown; 2],
    /// The sum of the charges' counts at the last call of [`newly_batched`].
    seen_count: Cell<u64>,
    /// What this thread has added to the heaps outside any budget, less what it has freed there.
    growth_of_root: Cell<u64>,
    /// The current budget's node. `None` is the root.
    payer: Cell<Option<NonNull<Arc<Node>>>>,
    has_open_batches: Cell<bool>,
    stage: Cell<Stage>,
    is_paused: Cell<bool>,
    is_bookkeeping: Cell<bool>,
    refusing: Cell<Refusing>,
}

/// When `malloc` refuses, and what has happened since that was set.
#[derive(Clone, Copy)]
#[cfg_attr(not(charges_malloc), allow(dead_code, reason = "only glibc's malloc is charged"))]
struct Refusing {
    /// The complement of the largest request that is never refused, so that 0 refuses none.
    inverse_size: u64,
    leeway_left: u64,
    /// How far the last refused request would have passed the limit.
    shortfall: u64,
    has_overdrawn: bool,
}

impl Refusing {
    const fn above(size: u64) -> Self {
        let leeway_left = if size == 0 { LEEWAY } else { 0 };
        Self { inverse_size: !size, leeway_left, shortfall: 0, has_overdrawn: false }
    }

    #[inline(always)]
    fn covers(self, size: u64) -> bool {
        size > !self.inverse_size
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    /// The thread has the batches with this id, and an exit hook that will give them back.
    Batching(u32),
    /// The exit hook has run already or is not registered, so each allocation is posted at once.
    Unbatched,
}

per_thread! {
    static METER: Meter = Meter {
        batches: Cell::new(&raw const NO_BATCHES),
        credit: [const { Cell::new(0) }; 2],
        to_sample: [const { Countdown::new() }; 2],
        seen_count: Cell::new(0),
        growth_of_root: Cell::new(0),
        payer: Cell::new(None),
        has_open_batches: Cell::new(false),
        stage: Cell::new(Stage::New),
        is_paused: Cell::new(false),
        is_bookkeeping: Cell::new(false),
        refusing: Cell::new(Refusing::above(u64::MAX)),
    };
}

static IS_METERED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// Whether the program has set this heap up to be charged.
#[inline]
pub fn is_metered(heap: Heap) -> bool {
    IS_METERED[heap as usize].load(Relaxed)
}

pub(crate) fn any_heap_is_metered() -> bool {
    Heap::BOTH.into_iter().any(is_metered)
}

#[inline(always)]
fn own_batches() -> &'static Batches {
    METER.with(|meter| meter.batches())
}

/// Charges `cost` bytes, which are not 0, if the open batch has space for them.
#[inline(always)]
pub(crate) fn charge_in_batch(heap: Heap, cost: u64) -> Option<Tag> {
    let batch = &own_batches().charges[heap as usize];
    batch.add(cost).then(|| batch.tag())
}

#[inline(always)]
pub(crate) fn has_space(heap: Heap, size: usize) -> bool {
    own_batches().charges[heap as usize].has_space(size as u64 | 1)
}

/// What this thread has charged in batches since its last call.
pub(crate) fn newly_batched() -> u64 {
    METER.with(|meter| {
        let count = meter.batches().charges.iter().map(Batch::count).sum();
        count - meter.seen_count.replace(count)
    })
}

/// Charges any allocation, and opens a batch of at most `most` bytes. If the allocation's stack is to
/// be sampled, this also returns the sampling interval.
pub(crate) fn charge(heap: Heap, cost: u64, most: u64) -> (Tag, Option<u64>) {
    METER.with(|meter| meter.charge(heap, cost, most))
}

/// Refunds an allocation if an open batch has space for it.
#[inline(always)]
pub(crate) fn refund_in_batch(heap: Heap, tag: Tag, cost: u64) -> bool {
    let batch = own_batches().refunds_of(heap, tag);
    batch.tag() == tag && batch.add(cost)
}

/// Refunds any allocation.
#[inline(never)]
pub(crate) fn refund(tag: Tag, cost: u64) {
    if tag.heap_account().is_some() {
        METER.with(|meter| meter.refund(tag.with(false, false), cost));
    }
}

/// Whether `malloc` should answer a request for `size` more bytes with null. It never does if the call
/// `is_vital`.
#[inline(always)]
#[cfg(charges_malloc)]
pub(crate) fn refuses(size: usize, is_vital: fn() -> bool) -> bool {
    METER.with(|meter| {
        meter.refusing.get().covers(size as u64) && meter.refuses(size as u64, is_vital)
    })
}

/// Makes `node`, or with `None` the root, pay for this thread's next allocations.
///
/// # Safety
/// `node` stays valid until this thread calls this function again.
#[inline]
pub(crate) unsafe fn switch_to(node: Option<&Arc<Node>>) {
    let node = node.map(NonNull::from);
    _ = METER.try_with(|meter| {
        if meter.payer.get() != node {
            meter.close_batches();
            meter.payer.set(node);
        }
    });
}

/// While this lives, the root pays for the thread's allocations, because the ledger's own records
/// belong to no tenant. They take no credit, which would show in the figures that the thread reads. The
/// thread must not enter or leave a budget meanwhile.
pub(crate) struct Bookkeeping(Option<NonNull<Arc<Node>>>, bool);

impl Bookkeeping {
    /// Closes the thread's batches first.
    #[inline]
    pub(crate) fn begin() -> Self {
        METER.with(|meter| {
            meter.close_batches();
            Self(meter.payer.take(), meter.is_bookkeeping.replace(true))
        })
    }
}

impl Drop for Bookkeeping {
    #[inline]
    fn drop(&mut self) {
        METER.with(|meter| {
            meter.close_batches();
            meter.payer.set(self.0);
            meter.is_bookkeeping.set(self.1);
        });
    }
}

/// Runs `allocate`, and charges its new allocations to nobody. `allocate` must not unwind.
pub(crate) fn uncharged<R>(allocate: impl FnOnce() -> R) -> R {
    METER.with(|meter| {
        meter.close_batches();
        let was_paused = meter.is_paused.replace(true);
        let result = allocate();
        meter.is_paused.set(was_paused);
        result
    })
}

/// How this thread's next allocations stand.
pub(crate) enum Standing {
    Overdrawn,
    /// The current budget has these heap bytes. For the root, only this thread's are counted.
    Holding(u64),
}

/// The route of the request that this thread works for, and the bytes of that request.
pub(crate) fn request() -> Option<(&'static Route, u64)> {
    METER.with(|meter| {
        let request = meter.node()?.request()?;
        Some((request.started?.0, request.level(MemoryKind::Host).held()))
    })
}

/// Whether this thread is inside [`uncharged`].
pub(crate) fn is_paused() -> bool {
    METER.with(|meter| meter.is_paused.get())
}

pub(crate) fn standing() -> Standing {
    METER.with(|meter| match meter.payer.get().and(meter.node()) {
        None => Standing::Holding(meter.growth_of_root.get()),
        Some(_) if meter.room_after(0) < 0 => Standing::Overdrawn,
        Some(node) => Standing::Holding(node.level(MemoryKind::Host).heap_bytes()),
    })
}

/// While this lives, the charged `malloc` refuses a request that would pass a limit. It holds the
/// thread's earlier setting, which the drop restores.
#[allow(missing_debug_implementations)]
pub struct Fallible(Refusing);

impl Fallible {
    /// Refuses only requests for more than `size` bytes. The meter counts a refusal if `size` is 0,
    /// and otherwise leaves that to the caller.
    #[inline]
    pub fn above(size: u64) -> Self {
        METER.with(|meter| {
            if size == 0 {
                meter.close_batches();
            }
            Self(meter.refusing.replace(Refusing::above(size)))
        })
    }

    /// If a request was refused: the room that would have been enough, counted from now.
    #[inline]
    pub fn room_needed(&self) -> Option<u64> {
        METER.with(|meter| {
            let shortfall = Some(meter.refusing.get().shortfall).filter(|&bytes| bytes > 0)?;
            meter.close_batches();
            Some(shortfall.saturating_add(meter.room_after(0).try_into().unwrap_or(0)))
        })
    }

    /// Whether this thread has added to a budget that is over its limit.
    #[inline]
    pub fn has_overdrawn(&self) -> bool {
        METER.with(|meter| meter.refusing.get().has_overdrawn)
    }
}

impl Drop for Fallible {
    #[inline]
    fn drop(&mut self) {
        METER.with(|meter| meter.refusing.set(self.0));
    }
}

impl Meter {
    #[inline(always)]
    fn batches(&self) -> &'static Batches {
        // SAFETY: only static references are stored there.
        unsafe { &*self.batches.get() }
    }

    /// The current budget's node. `None` until the root is made, and no limit exists before that.
    fn node(&self) -> Option<&Arc<Node>> {
        // SAFETY: the caller of `switch_to` keeps the node valid until this thread's next call of
        // `switch_to`. Nothing in the meter makes that call, so the node outlives the reference.
        self.payer.get().map(|node| unsafe { node.as_ref() }).or_else(|| Node::root_if_made())
    }

    /// The least room under any limit of the current budget, once `bytes` more are posted.
    fn room_after(&self, bytes: i64) -> i128 {
        let levels = self.node().into_iter().flat_map(|node| node.chain(MemoryKind::Host));
        let room = |level: Level<'_>| match level.node.has(Flag::Stopped) {
            true => -1,
            false => level.room(level.account.totals()) - i128::from(bytes),
        };
        levels.map(room).min().unwrap_or(i128::MAX)
    }

    /// Says whether a batch may be opened.
    #[inline]
    fn start_batching(&self) -> bool {
        if self.stage.get() == Stage::New {
            self.take_batches();
        }
        self.stage.get() != Stage::Unbatched
    }

    /// Registering the exit hook can allocate, and so call the meter again.
    #[cold]
    fn take_batches(&self) {
        extern "C" fn at_exit(_: *mut std::ffi::c_void) {
            METER.with(|meter| {
                meter.close_batches();
                if let Stage::Batching(id) = meter.stage.replace(Stage::Unbatched) {
                    recycled::stop();
                    meter.seen_count.set(0);
                    let own = meter.batches();
                    meter.batches.set(&NO_BATCHES);
                    own.give_back(id);
                }
            });
        }
        static AT_EXIT: ExitHook = ExitHook::new(at_exit);

        self.stage.set(Stage::Unbatched);
        if (cfg!(loom) || uncharged(|| AT_EXIT.register()))
            && let Some((id, batches)) = Batches::take()
        {
            self.stage.set(Stage::Batching(id));
            self.batches.set(batches);
            newly_batched();
            recycled::start();
        }
    }

    fn open(&self, batch: &Batch, tag: Tag, space: u64, credit: u64) {
        batch.open(tag, space, credit);
        self.batches().note_active();
        self.has_open_batches.set(true);
    }

    fn count_growth(&self, tag: Tag, bytes: i64) {
        if tag == Tag::new(ROOT_HEAP_ACCOUNT, tag.heap()) {
            self.growth_of_root.set(self.growth_of_root.get().saturating_add_signed(bytes));
        }
    }

    /// Closes a batch of refunds, and returns its tag with the bytes to post.
    #[inline]
    fn close_refunds(&self, batch: &Batch) -> Option<(Tag, i64)> {
        let closed = batch.close()?;
        self.count_growth(closed.tag, -(closed.counted as i64));
        Some((closed.tag, -closed.unposted))
    }

    /// Closes the charges of a heap and the refunds of the same tag, so that one post does for both.
    /// Returns the tag, the bytes to post, and whether the charges were more than the refunds.
    #[inline]
    fn close_charges(&self, heap: Heap) -> Option<(Tag, i64, bool)> {
        let (batches, at) = (self.batches(), heap as usize);
        let closed = batches.charges[at].close()?;
        self.to_sample[at].uncount(self.credit[at].take() - closed.counted);
        self.count_growth(closed.tag, closed.counted as i64);
        let refunds =
            Some(batches.refunds_of(heap, closed.tag)).filter(|it| it.tag() == closed.tag);
        let refunded = refunds.and_then(|it| self.close_refunds(it)).map_or(0, |(_, bytes)| bytes);
        Some((closed.tag, closed.unposted + refunded, closed.counted as i64 + refunded > 0))
    }

    fn charge(&self, heap: Heap, cost: u64, most: u64) -> (Tag, Option<u64>) {
        if self.is_paused.get() {
            return (Tag::NOBODY, None);
        }
        if !is_metered(heap) {
            IS_METERED[heap as usize].store(true, Relaxed);
        }
        let may_batch = self.start_batching() && !self.is_bookkeeping.get();
        let (most, node) = (if may_batch { most.min(BATCH_BYTES) } else { 0 }, self.node());
        let tag = Tag::new(node.map_or(ROOT_HEAP_ACCOUNT, Node::heap_account_id), heap);
        let change = cost as i64 + self.close_charges(heap).map_or(0, |(_, bytes, _)| bytes);
        self.count_growth(tag, cost as i64);
        let to_sample = &self.to_sample[heap as usize];
        let sample = to_sample.count(cost).then(|| to_sample.take_due());

        let mut room = self.room_after(change);
        if room < 0 {
            self.close_batches();
            room = self.room_after(change);
        }
        // Once overdrawn, the budget has raised its alarm and can use full batches again. The exception
        // is a `malloc` that may refuse, which has to test every request.
        let is_urgent = room >= 0 || (heap == Heap::C && self.refusing.get().covers(1));
        let wanted =
            if is_urgent { (room / CREDIT_SHARE).clamp(0, most.into()) as u64 } else { most };
        let credit = to_sample.count_ahead(wanted);
        post(tag, change + credit as i64);
        if credit > 0 {
            self.credit[heap as usize].set(credit);
            self.open(&self.batches().charges[heap as usize], tag, credit, credit);
        }
        self.note_growth();
        (tag, sample.flatten())
    }

    fn refund(&self, tag: Tag, cost: u64) {
        if cost >= BATCH_BYTES || !self.start_batching() {
            self.count_growth(tag, -(cost as i64));
            return post(tag, -(cost as i64));
        }
        let batch = self.batches().refunds_of(tag.heap(), tag);
        self.close_refunds(batch).into_iter().for_each(|(tag, bytes)| post(tag, bytes));
        self.open(batch, tag, BATCH_BYTES, 0);
        // A recall may have ended the batch already.
        if !batch.add(cost) {
            post(tag, -(cost as i64));
        }
    }

    #[cfg(charges_malloc)]
    #[inline(never)]
    fn refuses(&self, size: u64, is_vital: fn() -> bool) -> bool {
        if has_space(Heap::C, size as usize) || self.is_paused.get() {
            return false;
        }
        let shortfall = || (i128::from(size) - self.room_after(0)).clamp(0, u64::MAX.into()) as u64;
        if shortfall() == 0 {
            return false;
        }
        self.close_batches();
        batches::recall();
        let (shortfall, now) = (shortfall(), self.refusing.get());
        if shortfall == 0 {
            return false;
        } else if size <= SMALL_REQUEST.min(now.leeway_left) {
            self.refusing.set(Refusing { leeway_left: now.leeway_left - size, ..now });
            return false;
        } else if uncharged(is_vital) {
            return false;
        }
        let leeway_left = if now.shortfall == 0 { LEEWAY } else { now.leeway_left };
        self.refusing.set(Refusing { leeway_left, shortfall, ..now });
        if let Some(node) = self.node().filter(|_| now.covers(1)) {
            node.count_refusal(MemoryKind::Host, crate::base::refusal::Reason::Malloc);
        }
        true
    }

    #[inline]
    fn close_batches(&self) {
        if self.has_open_batches.replace(false) {
            self.close_open_batches();
        }
    }

    #[inline(never)]
    fn close_open_batches(&self) {
        let mut has_grown = false;
        for (tag, bytes, grew) in Heap::BOTH.into_iter().filter_map(|heap| self.close_charges(heap))
        {
            post(tag, bytes);
            has_grown |= grew;
        }
        let refunds = self.batches().refunds.iter().flatten();
        refunds
            .filter_map(|batch| self.close_refunds(batch))
            .for_each(|(tag, bytes)| post(tag, bytes));
        if has_grown {
            self.note_growth();
        }
    }

    /// Raises the peaks of the current budget and its ancestors. At each that is now overdrawn, raises
    /// an alarm and suspends the loans, so that the next check or charge there looks closely.
    fn note_growth(&self) {
        let credit: u64 = self.credit.iter().map(Cell::get).sum();
        for level in self.node().into_iter().flat_map(|node| node.chain(MemoryKind::Host)) {
            let (totals, heap_bytes) = (level.account.totals(), level.heap_bytes());
            level.account.peak.raise_to(totals.admitted + heap_bytes.saturating_sub(credit));
            if level.room(totals) < 0 {
                Node::alarms().add(1);
                suspend(level);
                self.refusing.set(Refusing { has_overdrawn: true, ..self.refusing.get() });
            }
            if level.node.has(Flag::Stopped) {
                Node::alarms().add(1);
            }
            if level.node.depth == 0 && heap_bytes > Node::heap_threshold().get() {
                // The alarm makes the next check measure the physical memory, which sets a new
                // threshold.
                Node::heap_threshold().set(u64::MAX);
                Node::alarms().add(1);
            }
        }
    }
}
