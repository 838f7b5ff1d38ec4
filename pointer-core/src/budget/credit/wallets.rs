//! Where threads keep their credit. Each thread has a wallet with a few entries, one for each loan.
//!
//! A thread charges or refunds with one compare-and-swap of its entry's state. Any other thread can
//! take the loan away with one compare-and-swap of the same word. So a recall never waits for the
//! loan's thread, even if that thread was preempted.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::base::counter::Counter;
use crate::base::refusal::MemoryKind;
use crate::base::sync::{per_thread, process_wide};
use crate::base::table::Table;
use crate::budget::ledger::account::Totals;
use crate::budget::ledger::receipt::{HolderId, Tally};
use crate::budget::ledger::tree::{Holder, Level, MAX_DEPTH, Serial};

const ENTRIES: usize = if cfg!(loom) { 2 } else { 16 };

/// The most credit that one entry holds. Credit counts in a budget's peak, so this bounds how far
/// the peak can overstate.
pub(crate) const MAX_CREDIT: u64 = 128 << 10;

/// What a charge is looked up by: budget, kind and call site.
#[derive(Clone, Copy)]
pub(crate) struct Key {
    account: u64,
    site: usize,
}

impl Key {
    const KIND_BITS: u32 = 17;

    #[inline]
    pub(crate) fn new(budget: Serial, kind: MemoryKind, site: Option<&Location<'_>>) -> Self {
        let site = site.map_or(0, |site| std::ptr::from_ref(site).addr());
        Self { account: budget << Self::KIND_BITS | Self::code_of(kind), site }
    }

    #[inline]
    fn code_of(kind: MemoryKind) -> u64 {
        match kind {
            MemoryKind::Host => 1,
            MemoryKind::Pinned => 2,
            MemoryKind::Device(ordinal) => 3 + u64::from(ordinal),
        }
    }
}

/// How a thread finds one of its entries: by key for a new charge, by holder for a live charge.
#[derive(Clone, Copy)]
pub(crate) enum Lookup {
    Key(Key),
    Holder(HolderId),
}

/// Which fund of an entry pays for a charge, or takes a refund.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fund {
    /// Admitted bytes that no allocation uses.
    Credit,
    /// Admitted bytes of spans that went into a cache.
    Parked,
}

/// A loan, as it was when it was taken out of its entry.
pub(super) struct TakenLoan {
    pub(super) holder: HolderId,
    pub(super) lent: u64,
    pub(super) credit: u64,
    pub(super) parked: u64,
    /// The tally of the thread's charges, less that of its refunds.
    pub(super) tally: Tally,
}

// The parts of `Entry::state`. A state of 0 is a vacant entry.
//
// ```text
//  63     28    27     26     25        24       23       0
// ┌─────────┬───────┬──────┬──────┬─────────────┬──────────┐
// │ count   │ TAKEN │ OPEN │ LENT │ SECOND_COPY │ CREDIT   │
// └─────────┴───────┴──────┴──────┴─────────────┴──────────┘
// ```
//
// The count is the number of charges less the number of refunds, and can be negative.
const CREDIT: u64 = (1 << 24) - 1;
/// Which of the two copies in `Entry::births_and_parked` is the valid one.
const SECOND_COPY: u64 = 1 << 24;
/// The entry holds a loan.
const LENT: u64 = 1 << 25;
/// The entry's thread may use the loan. [`Entry::suspend`] clears this bit.
const OPEN: u64 = 1 << 26;
/// Some thread is copying the loan out in [`Entry::take`], and will then leave the entry vacant.
const TAKEN: u64 = 1 << 27;
const COUNT_SHIFT: u32 = u64::BITS - Totals::COUNT_BITS;

/// The storage of one loan.
///
/// Any thread may change `state`. Only the wallet's own thread writes the other fields, and its
/// next change of `state` makes those writes visible to other threads.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Entry {
    state: Counter,
    account: AtomicU64,
    site: AtomicUsize,
    holder: AtomicU32,
    /// Two copies of `[sum of birth times, parked bytes]`, which do not fit in `state`. The thread
    /// first writes the copy that is not valid. Its compare-and-swap of `state` then flips
    /// `SECOND_COPY`, so all figures change in one step.
    births_and_parked: [[AtomicU64; 2]; 2],
    lent: AtomicU64,
    /// The low 32 bits of the serials of the budget and its ancestors, indexed by depth. A recall
    /// finds the loans below a budget by these. If two serials share their low bits, a loan is
    /// recalled needlessly, which is harmless.
    ancestors: [AtomicU32; MAX_DEPTH + 1],
}

impl Entry {
    #[inline(always)]
    fn is(&self, wanted: Lookup) -> bool {
        match wanted {
            Lookup::Key(key) => {
                self.account.load(Relaxed) == key.account && self.site.load(Relaxed) == key.site
            }
            Lookup::Holder(id) => self.holder.load(Relaxed) == id,
        }
    }

    /// Adds `bytes` to `fund` and `tally` to the entry's tally, and returns the holder's id. To
    /// subtract, pass values that were negated with wrapping.
    ///
    /// Returns `None` and changes nothing if the fund would go below zero, if the credit would
    /// exceed `MAX_CREDIT`, or if the entry's state is no longer `state`.
    #[inline(always)]
    fn change(&self, state: u64, fund: Fund, bytes: u64, tally: Tally) -> Option<HolderId> {
        let mut new = state.wrapping_add(tally.count << COUNT_SHIFT);
        if fund == Fund::Credit {
            ((state & CREDIT).wrapping_add(bytes) <= MAX_CREDIT).then_some(())?;
            new = new.wrapping_add(bytes);
        }
        if fund == Fund::Parked || tally.births != 0 {
            let [births, parked] = self.births_and_parked(state);
            let parked = if fund == Fund::Parked { parked.wrapping_add(bytes) } else { parked };
            (parked as i64 >= 0).then_some(())?;
            new ^= SECOND_COPY;
            let copy = &self.births_and_parked[usize::from(new & SECOND_COPY != 0)];
            copy[0].store(births.wrapping_add(tally.births), Relaxed);
            copy[1].store(parked, Relaxed);
        }
        let holder = self.holder.load(Relaxed);
        self.state.replace(state, new).then_some(holder)
    }

    #[inline(always)]
    fn births_and_parked(&self, state: u64) -> [u64; 2] {
        let [births, parked] = &self.births_and_parked[usize::from(state & SECOND_COPY != 0)];
        [births.load(Relaxed), parked.load(Relaxed)]
    }

    /// Takes the loan out, unless the entry has none.
    pub(super) fn take(&self) -> Option<TakenLoan> {
        let state = self.state.update(|state| (state & LENT != 0).then_some(TAKEN))?;
        let [births, parked] = self.births_and_parked(state);
        let loan = TakenLoan {
            holder: self.holder.load(Relaxed),
            lent: self.lent.load(Relaxed),
            credit: state & CREDIT,
            parked,
            tally: Tally { count: (state as i64 >> COUNT_SHIFT) as u64, births },
        };
        self.state.set(0);
        Some(loan)
    }

    /// Stops the entry's thread from using the loan. The loan stays in the entry until it is
    /// settled.
    pub(super) fn suspend(&self) {
        self.state.update(|state| (state & OPEN != 0).then_some(state & !OPEN));
    }

    /// Puts a loan into a vacant entry of this thread's wallet.
    pub(super) fn fill(&'static self, holder: &Holder, key: Key, credit: u64) {
        self.account.store(key.account, Relaxed);
        self.site.store(key.site, Relaxed);
        self.holder.store(holder.id, Relaxed);
        self.lent.store(credit, Relaxed);
        self.births_and_parked[0].iter().for_each(|figure| figure.store(0, Relaxed));
        for node in holder.node.lineage() {
            self.ancestors[node.depth].store(node.serial as u32, Relaxed);
        }
        self.state.set(LENT | OPEN | credit);
        LAST_USED.with(|last| last.set(Some(self)));
    }

    fn is_lent_below(&self, level: Level<'_>) -> bool {
        let ancestor = self.ancestors.get(level.node.depth);
        self.state.get() & LENT != 0
            && self.account.load(Relaxed) % (1 << Key::KIND_BITS)
                == Key::code_of(level.account.kind)
            && ancestor.is_some_and(|serial| serial.load(Relaxed) == level.node.serial as u32)
    }
}

#[derive(Default)]
struct Entries {
    all: [Entry; ENTRIES],
    next_victim: AtomicUsize,
}

/// One thread's entries. When the thread ends, a later thread takes over the wallet, with the loans
/// that are still in it.
#[derive(Clone, Copy)]
pub(super) struct Wallet {
    id: u32,
    entries: &'static Entries,
}

process_wide! {
    /// A thread that finds no free wallet gets no credit. All its charges go through the ledger,
    /// which is slower but just as exact.
    static WALLETS: Table<CachePadded<Entries>, 4, { if cfg!(loom) { 1 } else { 8192 } }> = Table::new();
}

per_thread! {
    static OWN_WALLET: Cell<Option<Wallet>> = Cell::new(None);
    static LAST_USED: Cell<Option<&'static Entry>> = Cell::new(None);
}

struct GiveWalletBack;

impl Drop for GiveWalletBack {
    fn drop(&mut self) {
        LAST_USED.with(Cell::take);
        OWN_WALLET.with(Cell::take).into_iter().for_each(|wallet| WALLETS.give_back(wallet.id));
    }
}

impl Wallet {
    /// This thread's wallet. A thread that is ending has none.
    pub(super) fn own() -> Option<Self> {
        thread_local!(static AT_EXIT: GiveWalletBack = const { GiveWalletBack });
        if OWN_WALLET.with(Cell::get).is_none() && (cfg!(loom) || AT_EXIT.try_with(|_| ()).is_ok())
        {
            let wallet = WALLETS.take().map(|(id, entries)| Self { id, entries });
            OWN_WALLET.with(|own| own.set(wallet));
        }
        OWN_WALLET.with(Cell::get)
    }

    /// This wallet's bit in an account's `wallet_groups`.
    pub(super) fn group(self) -> u64 {
        1 << (self.id % u64::BITS)
    }

    pub(super) fn vacant_entry(self) -> Option<&'static Entry> {
        self.entries.all.iter().find(|entry| entry.state.get() == 0)
    }

    /// The entry that should make way for a new loan.
    pub(super) fn victim(self) -> &'static Entry {
        let at = (self.entries.next_victim.load(Relaxed) + 1) % ENTRIES;
        self.entries.next_victim.store(at, Relaxed);
        &self.entries.all[at]
    }
}

/// This thread's entry whose loan matches `wanted`, even if the loan is suspended.
pub(super) fn own_entry(wanted: Lookup) -> Option<&'static Entry> {
    let entries = &OWN_WALLET.with(Cell::get)?.entries.all;
    entries.iter().find(|entry| entry.is(wanted) && entry.state.get() & LENT != 0)
}

/// The entries of all threads that hold a loan at `level` or below it.
pub(super) fn entries_below(level: Level<'_>) -> impl Iterator<Item = &'static Entry> {
    let (groups, highest) = (level.account.wallet_groups.get(), WALLETS.highest_id());
    let groups = (0..u64::BITS.min(highest + 1)).filter(move |group| groups >> group & 1 != 0);
    let ids = groups.flat_map(move |group| (group..=highest).step_by(u64::BITS as usize));
    let entries = ids.filter_map(|id| WALLETS.get(id)).flat_map(|entries| &entries.all);
    entries.filter(move |entry| entry.is_lent_below(level))
}

/// This thread's entry whose loan matches `wanted` and is not suspended, and the entry's state.
#[inline(always)]
fn open_entry(wanted: Lookup) -> Option<(&'static Entry, u64)> {
    #[cold]
    #[inline(never)]
    fn look_further(wanted: Lookup) -> Option<&'static Entry> {
        own_entry(wanted).inspect(|&entry| LAST_USED.with(|last| last.set(Some(entry))))
    }
    let if_open = |entry: &'static Entry| {
        Some((entry, entry.state.get())).filter(|(_, state)| state & OPEN != 0)
    };
    match LAST_USED.with(Cell::get).filter(|entry| entry.is(wanted)) {
        Some(entry) => if_open(entry),
        None => if_open(look_further(wanted)?),
    }
}

pub(crate) fn has_open_entry(wanted: Lookup) -> bool {
    open_entry(wanted).is_some()
}

/// Pays for a charge out of `fund` of this thread's entry. `None` if there is no such entry, or the
/// fund has too few bytes.
#[inline(always)]
pub(crate) fn spend(wanted: Lookup, fund: Fund, bytes: u64, tally: Tally) -> Option<HolderId> {
    let (entry, state) = open_entry(wanted).filter(|_| bytes as i64 >= 0)?;
    entry.change(state, fund, bytes.wrapping_neg(), tally)
}

/// Adds a refund to `fund` of this thread's entry. `None` if there is no such entry, or the fund is
/// full.
#[inline(always)]
pub(crate) fn give_back(wanted: Lookup, fund: Fund, bytes: u64, tally: Tally) -> Option<()> {
    let (entry, state) = open_entry(wanted)?;
    entry.change(state, fund, bytes, tally.negated()).map(drop)
}
