//! Each thread's meter, which counts the heap allocations that the thread makes and frees.
//!
//! The allocator calls the meter, so nothing here takes a lock, runs user code or unwinds. Most
//! calls only change a thread-local sum, called a *batch*. To *post* a batch is to add it to the
//! budget's heap account in the ledger. Each allocation carries a tag that names that account.
//!
//! The meter posts when a batch is full, when the thread changes its budget or visits the ledger,
//! and when the thread ends.
//!
//! A batch of charges is never larger than the room that the budget had when the batch began. So
//! the allocation that overdraws a budget does not fit in the batch, and is posted at once, unless
//! another thread used the room meanwhile.

#![allow(unsafe_code)]

mod batches;
pub(crate) mod tag;

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use self::batches::{CHARGE_BATCH, Charges, RefundTable, post};
use self::tag::Tag;
use super::credit::loans::suspend;
use super::ledger::heap_accounts::ROOT_HEAP_ACCOUNT;
use super::ledger::tree::{Flag, Level, Node};
use crate::base::refusal::{Heap, MemoryKind, Reason};
use crate::base::sync::per_thread;
use crate::base::threads::ExitHook;

/// Requests of up to this size may use the [`LEEWAY`].
const SMALL_REQUEST: u64 = 512;
/// The bytes that small requests may take beyond the limit while a [`Fallible`] lives. They get
/// this much before `malloc` first returns null, and this much again afterwards.
///
/// glibc aborts if it cannot allocate the record of a thread-local's destructor, and libraries need
/// a little memory to report a failure.
const LEEWAY: u64 = 16 << 10;

/// One thread's batches and settings. The arrays are indexed by [`Heap`].
///
/// A meter starts as all zeros and has no destructor, so it works at any moment of a thread's life.
struct Meter {
    charges: [Charges; 2],
    refunds: [RefundTable; 2],
    /// The current budget's node. `None` is the root.
    payer: Cell<Option<NonNull<Arc<Node>>>>,
    has_open_batches: Cell<bool>,
    stage: Cell<Stage>,
    is_paused: Cell<bool>,
    refusing: Cell<Refusing>,
}

/// When `malloc` refuses, and what has happened since that was set.
#[derive(Clone, Copy)]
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
    /// An exit hook is registered, which will post the batches when the thread ends.
    Batching,
    /// The exit hook has run already or is not registered, so each allocation is posted at once.
    Unbatched,
}

per_thread! {
    static METER: Meter = Meter {
        charges: [Charges::new(), Charges::new()],
        refunds: [RefundTable::new(), RefundTable::new()],
        payer: Cell::new(None),
        has_open_batches: Cell::new(false),
        stage: Cell::new(Stage::New),
        is_paused: Cell::new(false),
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

/// Charges an allocation of `size` bytes, which is not 0, if the open batch has space for it.
#[inline(always)]
pub(crate) fn charge_in_batch(heap: Heap, size: usize) -> Option<Tag> {
    METER.with(|meter| meter.charges[heap as usize].add(size))
}

/// Charges any allocation. If its stack is to be sampled, this also returns the sampling interval.
pub(crate) fn charge(heap: Heap, size: usize) -> (Tag, Option<u64>) {
    METER.with(|meter| meter.charge(heap, size))
}

/// Refunds an allocation if an open batch has space for it. A sampled allocation always gets
/// `false`, because no batch has a tag with the sampled bit.
#[inline(always)]
pub(crate) fn refund_in_batch(heap: Heap, tag: Tag, size: usize) -> bool {
    METER.with(|meter| meter.refunds[heap as usize].add(tag, size))
}

/// Refunds any allocation.
pub(crate) fn refund(tag: Tag, size: usize) {
    METER.with(|meter| {
        let may_batch = meter.start_batching();
        let tag = tag.with_sample(false);
        let heap = tag.heap() as usize;
        meter.refunds[heap].force(tag, size, &meter.charges[heap]);
        if !may_batch {
            meter.post();
        }
    });
}

/// Whether `malloc` should answer a request for `size` more bytes with null.
#[inline(always)]
#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static"))),
    allow(dead_code, reason = "only glibc's malloc is charged")
)]
pub(crate) fn refuses(size: usize) -> bool {
    METER.with(|meter| meter.refusing.get().covers(size as u64) && meter.refuses(size as u64))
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
            meter.post();
            meter.payer.set(node);
        }
    });
}

/// While this lives, the root pays for the thread's allocations, because the ledger's own records
/// belong to no tenant. The thread must not enter or leave a budget meanwhile.
pub(crate) struct Bookkeeping(Option<NonNull<Arc<Node>>>);

impl Bookkeeping {
    /// Posts the thread's batches first, so the figures that a thread reads always include its own
    /// allocations and frees.
    #[inline]
    pub(crate) fn begin() -> Self {
        METER.with(|meter| {
            meter.post();
            Self(meter.payer.take())
        })
    }
}

impl Drop for Bookkeeping {
    #[inline]
    fn drop(&mut self) {
        METER.with(|meter| {
            meter.post();
            meter.payer.set(self.0);
        });
    }
}

/// Runs `allocate`, and charges its new allocations to nobody. `allocate` must not unwind.
pub(crate) fn uncharged<R>(allocate: impl FnOnce() -> R) -> R {
    METER.with(|meter| {
        meter.post();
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

/// Whether this thread is inside [`uncharged`].
pub(crate) fn is_paused() -> bool {
    METER.with(|meter| meter.is_paused.get())
}

pub(crate) fn standing() -> Standing {
    METER.with(|meter| match meter.payer.get().and(meter.node()) {
        None => Standing::Holding(batches::growth_of_root()),
        Some(_) if meter.room() < 0 => Standing::Overdrawn,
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
                meter.post();
            }
            Self(meter.refusing.replace(Refusing::above(size)))
        })
    }

    /// If a request was refused: the room that would have been enough, counted from now.
    #[inline]
    pub fn room_needed(&self) -> Option<u64> {
        METER.with(|meter| {
            let shortfall = Some(meter.refusing.get().shortfall).filter(|&bytes| bytes > 0)?;
            meter.post();
            Some(shortfall.saturating_add(meter.room().try_into().unwrap_or(0)))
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
    /// The current budget's node. `None` until the root is made, and no limit exists before that.
    fn node(&self) -> Option<&Arc<Node>> {
        // SAFETY: the caller of `switch_to` keeps the node valid until this thread's next call of
        // `switch_to`. Nothing in the meter makes that call, so the node outlives the reference.
        self.payer.get().map(|node| unsafe { node.as_ref() }).or_else(|| Node::root_if_made())
    }

    /// The least room under any limit that the current budget's allocations count against.
    fn room(&self) -> i128 {
        let levels = self.node().into_iter().flat_map(|node| node.chain(MemoryKind::Host));
        let room = |level: Level<'_>| match level.node.has(Flag::Stopped) {
            true => -1,
            false => level.room(level.account.totals()),
        };
        levels.map(room).min().unwrap_or(i128::MAX)
    }

    /// Says whether a batch may stay open. The first call on a thread registers the exit hook,
    /// which can allocate and so call the meter again.
    fn start_batching(&self) -> bool {
        extern "C" fn at_exit(_: *mut std::ffi::c_void) {
            METER.with(|meter| {
                meter.stage.set(Stage::Unbatched);
                meter.post();
            });
        }
        static AT_EXIT: ExitHook = ExitHook::new(at_exit);

        if self.stage.get() == Stage::New {
            self.stage.set(Stage::Unbatched);
            if cfg!(loom) || uncharged(|| AT_EXIT.register()) {
                self.stage.set(Stage::Batching);
            }
        }
        self.has_open_batches.set(true);
        self.stage.get() == Stage::Batching
    }

    fn charge(&self, heap: Heap, size: usize) -> (Tag, Option<u64>) {
        if self.is_paused.get() {
            return (Tag::NOBODY, None);
        }
        if !is_metered(heap) {
            IS_METERED[heap as usize].store(true, Relaxed);
        }
        let most = if self.start_batching() { CHARGE_BATCH } else { 0 };
        let (charges, node) = (&self.charges[heap as usize], self.node());
        let account = node.map_or(ROOT_HEAP_ACCOUNT, Node::heap_account_id);
        let tag = Tag::new(account, heap, node.is_some_and(Node::counts_overhead));

        let mut charged = charges.close() + tag.cost(size);
        let sample = charges.to_sample.count(tag.cost(size)).then(|| charges.to_sample.take_due());
        let mut room = if charged <= most { self.room() } else { 0 };
        if i128::from(charged) > room {
            charges.open(tag, charged, 0);
            self.post();
            (charged, room) = (0, self.room());
        }
        // Within the limit, the next batch is cut to the room, so that the allocation that
        // overdraws is noticed. Once overdrawn, the budget has raised its alarm and can use full
        // batches again. The exception is a `malloc` that may refuse, which has to test every
        // request.
        let is_urgent = room >= 0 || (heap == Heap::C && self.refusing.get().covers(1));
        let most = if is_urgent { room.clamp(0, most.into()) as u64 } else { most };
        charges.open(tag, charged, most - charged);
        self.has_open_batches.set(true);
        (tag, sample.flatten())
    }

    #[inline(never)]
    fn refuses(&self, size: u64) -> bool {
        if size <= self.charges[Heap::C as usize].left() || self.is_paused.get() {
            return false;
        }
        self.post();
        let shortfall = (i128::from(size) - self.room()).clamp(0, u64::MAX.into()) as u64;
        if shortfall == 0 {
            return false;
        }
        let now = self.refusing.get();
        if size <= SMALL_REQUEST.min(now.leeway_left) {
            self.refusing.set(Refusing { leeway_left: now.leeway_left - size, ..now });
            return false;
        }
        let leeway_left = if now.shortfall == 0 { LEEWAY } else { now.leeway_left };
        self.refusing.set(Refusing { leeway_left, shortfall, ..now });
        if let Some(node) = self.node().filter(|_| now.covers(1)) {
            node.count_refusal(MemoryKind::Host, Reason::Malloc);
        }
        true
    }

    #[inline]
    fn post(&self) {
        if self.has_open_batches.replace(false) {
            self.post_open_batches();
        }
    }

    #[inline(never)]
    fn post_open_batches(&self) {
        // Subtract the refunds from the charges of the same tag first. Allocations that were made
        // and freed within these batches then cancel out, and touch no shared figure.
        let changes = self.charges.each_ref().map(|charges| {
            let tag = charges.tag.get();
            (tag, charges.close() as i64 - self.refunds[tag.heap() as usize].take(tag) as i64)
        });
        self.refunds.iter().for_each(RefundTable::post_all);
        changes.iter().for_each(|&(tag, bytes)| post(tag, bytes));
        if changes.iter().any(|&(_, bytes)| bytes > 0) && self.node().is_some_and(note_growth) {
            self.refusing.set(Refusing { has_overdrawn: true, ..self.refusing.get() });
        }
    }
}

/// Called after the heap bytes of `node` have grown. Raises the peaks of `node` and its ancestors.
/// At each budget that is now overdrawn, raises an alarm and suspends the loans, so that the next
/// check or charge there fails. Says whether there was such a budget.
fn note_growth(node: &Arc<Node>) -> bool {
    let mut is_overdrawn = false;
    for level in node.chain(MemoryKind::Host) {
        let totals = level.account.totals();
        level.account.peak.raise_to(totals.admitted + level.heap_bytes());
        if level.room(totals) < 0 {
            Node::alarms().add(1);
            suspend(level);
            is_overdrawn = true;
        }
        if level.node.has(Flag::Stopped) {
            Node::alarms().add(1);
        }
        if level.node.depth == 0 && level.heap_bytes() > Node::heap_threshold().get() {
            // The alarm makes the next check measure the physical memory, which sets a new
            // threshold.
            Node::heap_threshold().set(u64::MAX);
            Node::alarms().add(1);
        }
    }
    is_overdrawn
}
