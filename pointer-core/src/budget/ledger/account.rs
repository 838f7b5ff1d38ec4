//! The figures of one kind of memory in one budget and all below it.

use super::limit_cell::LimitCell;
use crate::base::counter::{Counter, WideCounter};
use crate::base::refusal::{Limit, MemoryKind, Reason};

/// The figures of an account that change together, in one compare-and-swap of a 128-bit word.
///
/// ```text
///  127    120 119   100 99      64 63                   0
/// ┌──────────┬─────────┬──────────┬──────────────────────┐
/// │ revision │ loans   │ count    │ admitted             │
/// └──────────┴─────────┴──────────┴──────────────────────┘
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Totals {
    /// The bytes that count against the limit, apart from the heaps: those of pointers and
    /// reservations, cached bytes, and unspent credit.
    pub(crate) admitted: u64,
    /// The number of charges. Charges and refunds that use a loan are added only when the loan is
    /// settled. Until then this number can be below zero, and wraps around.
    pub(crate) count: u64,
    /// The number of open loans of credit. While it is 0, `admitted` and `count` are exact.
    pub(crate) loans: u64,
    /// Rises when the limit changes or the budget closes. The compare-and-swap of a charge that was
    /// tested before that change then fails, and the charge is tested again.
    revision: u64,
}

impl Totals {
    pub(crate) const COUNT_BITS: u32 = 36;
    const LOAN_BITS: u32 = 20;

    #[inline]
    fn unpack(word: u128) -> Self {
        let rest = (word >> 64) as u64;
        Self {
            admitted: word as u64,
            count: low_bits(rest, Self::COUNT_BITS),
            loans: low_bits(rest >> Self::COUNT_BITS, Self::LOAN_BITS),
            revision: rest >> (Self::COUNT_BITS + Self::LOAN_BITS),
        }
    }

    #[inline]
    fn pack(self) -> u128 {
        let rest = low_bits(self.count, Self::COUNT_BITS)
            | low_bits(self.loans, Self::LOAN_BITS) << Self::COUNT_BITS
            | self.revision << (Self::COUNT_BITS + Self::LOAN_BITS);
        u128::from(rest) << 64 | u128::from(self.admitted)
    }
}

#[inline]
fn low_bits(value: u64, bits: u32) -> u64 {
    value & ((1 << bits) - 1)
}

/// What is added to [`Totals`], or taken off them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) bytes: u64,
    pub(crate) count: u64,
    pub(crate) loans: u64,
}

impl Amount {
    pub(crate) const ONE_LOAN: Self = Self { bytes: 0, count: 0, loans: 1 };

    pub(crate) fn of(bytes: u64, count: u64) -> Self {
        Self { bytes, count, loans: 0 }
    }
}

/// One budget's limit and figures for one kind of memory. The figures include the budgets below.
pub(crate) struct Account {
    pub(crate) kind: MemoryKind,
    totals: WideCounter,
    /// Change it through [`Self::set_limit`].
    pub(crate) limit: LimitCell,
    /// Running sums of the bytes passed to `begin_doubt` and to `end_doubt`. See
    /// [`Self::in_doubt`].
    doubt_begun: Counter,
    doubt_ended: Counter,
    /// The admitted bytes that are in a cache of free spans. Only a root account has any.
    pub(crate) cached: Counter,
    /// The admitted bytes of blocks that were released but are not freed yet.
    pub(crate) pending: Counter,
    pub(crate) peak: Counter,
    refusals: [Counter; Reason::ALL.len()],
    /// The number of live `LendingStop`s. No credit is lent here or below while there is one.
    pub(crate) lending_stops: Counter,
    /// The threads' wallets fall into 64 groups. A group's bit is set once one of its wallets has
    /// had a loan here or below, so a recall need search only those groups.
    pub(crate) wallet_groups: Counter,
    /// 1 from just before the first waiter joins the wait line until the last one has left it.
    is_awaited: Counter,
    /// The number of waiters in this account's wait line, and the bytes that they ask for together.
    pub(crate) waiters: Counter,
    pub(crate) wanted: Counter,
    /// Freed bytes that only the first waiter may take.
    pub(crate) set_aside: Counter,
}

impl Account {
    pub(super) fn new(kind: MemoryKind) -> Self {
        Self {
            kind,
            totals: WideCounter::new(0),
            limit: LimitCell::new(None),
            doubt_begun: Counter::default(),
            doubt_ended: Counter::default(),
            cached: Counter::default(),
            pending: Counter::default(),
            peak: Counter::default(),
            refusals: <_>::default(),
            lending_stops: Counter::default(),
            wallet_groups: Counter::default(),
            is_awaited: Counter::default(),
            waiters: Counter::default(),
            wanted: Counter::default(),
            set_aside: Counter::default(),
        }
    }

    #[inline]
    pub(crate) fn totals(&self) -> Totals {
        Totals::unpack(self.totals.get())
    }

    /// Adds `amount` if `allows` accepts the present totals, and returns the new admitted bytes.
    #[inline]
    pub(crate) fn add_if(&self, amount: Amount, allows: impl Fn(Totals) -> bool) -> Option<u64> {
        let added = self.change(|old| {
            allows(old).then(|| Totals {
                admitted: old.admitted.wrapping_add(amount.bytes),
                count: old.count.wrapping_add(amount.count),
                loans: old.loans.wrapping_add(amount.loans),
                ..old
            })
        });
        Some(added?.admitted)
    }

    pub(crate) fn add(&self, amount: Amount) {
        self.add_if(amount, |_| true);
    }

    pub(crate) fn subtract(&self, amount: Amount) {
        let [bytes, count, loans] =
            [amount.bytes, amount.count, amount.loans].map(u64::wrapping_neg);
        self.add(Amount { bytes, count, loans });
    }

    /// Makes any `add_if` that is under way test the totals again. Call it after changing the limit
    /// or closing the budget.
    pub(crate) fn revise(&self) {
        self.change(|old| Some(Totals { revision: old.revision + 1, ..old }));
    }

    #[inline]
    fn change(&self, edit: impl Fn(Totals) -> Option<Totals>) -> Option<Totals> {
        loop {
            let old = self.totals.get();
            let new = edit(Totals::unpack(old))?;
            if self.totals.replace(old, new.pack()) {
                return Some(new);
            }
        }
    }

    pub(super) fn count_refusal(&self, reason: Reason) {
        self.refusals[reason as usize].add(1);
    }

    /// The number of refusals for each of [`Reason::ALL`].
    pub(crate) fn refusals(&self) -> [u64; Reason::ALL.len()] {
        self.refusals.each_ref().map(Counter::get)
    }

    pub(crate) fn set_limit(&self, limit: Option<Limit>) {
        self.limit.set(limit);
        self.revise();
    }

    /// Like [`set_limit`](Self::set_limit), but leaves a limit that the program has set.
    pub(crate) fn follow_settings(&self, limit: Limit) {
        self.limit.follow_settings(limit);
        self.revise();
    }

    /// Whether a waiter is in this account's wait line, or is about to join the line.
    #[inline]
    pub(crate) fn is_awaited(&self) -> bool {
        self.is_awaited.get() != 0
    }

    pub(crate) fn set_awaited(&self, is_awaited: bool) {
        self.is_awaited.set(u64::from(is_awaited));
    }

    /// The free bytes that are kept for the waiters.
    #[inline]
    pub(crate) fn kept_for_waiters(&self) -> u64 {
        match self.wanted.get() {
            0 => 0,
            wanted => wanted.min(self.set_aside.get()),
        }
    }

    /// Puts `bytes` *in doubt*: until `end_doubt`, the account may look that much fuller than it
    /// is.
    #[inline]
    pub(crate) fn begin_doubt(&self, bytes: u64) {
        self.doubt_begun.add(bytes);
    }

    #[inline]
    pub(crate) fn end_doubt(&self, bytes: u64) {
        self.doubt_ended.add(bytes);
    }

    /// Runs `read`, and returns its result with the bytes that were in doubt at any time during the
    /// call. The figures that `read` saw overstate by at most that many bytes.
    pub(crate) fn in_doubt<R>(&self, read: impl FnOnce() -> R) -> (R, u64) {
        // Load the ended sum before `read`, and the begun sum after it. The difference then
        // includes every doubt that overlaps the call, even one that begins and ends during it.
        let ended = self.doubt_ended.get();
        let seen = read();
        (seen, self.doubt_begun.get().wrapping_sub(ended))
    }
}
