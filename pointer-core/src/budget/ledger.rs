//! The slow path of accounting: every decision about a limit is made here, under one lock.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::task::Waker;

use super::credit::{self, Entry, Key, MAX_CREDIT, Pool};
use super::pressure::Reclaimers;
use super::request::{AccountId, HolderId, NodeId, ROOT, Receipt, Request, Tally};
use super::stacks::Sample;
use super::tree::{Account, Origin, Tree};
use super::waiters::Waiters;
use crate::base::error::{Error, Result};
use crate::base::faults::{contain, report};
use crate::base::fork::{Enrolment, Freeze, Thaw};
use crate::base::refusal::{Limit, LimitSource, MemoryKind, Refusal};
use crate::base::sync::{Mutex, MutexGuard, const_fn, lock};
use crate::budget::settings::{check_settings, settings};

pub(super) const ROOT_NAME: &str = "process";

/// Stands in where no limit is set, so that no sum overflows.
const NO_LIMIT: Limit = Limit { bytes: i64::MAX as u64, source: LimitSource::AddressSpace };

pub(crate) struct Ledger {
    pub(crate) tree: Tree,
    pub(super) waiters: Waiters,
    pub(super) reclaimers: Reclaimers,
}

const_fn! {
    fn empty_ledger() -> Mutex<Ledger> {
        Mutex::new(Ledger { tree: Tree::new(), waiters: Waiters::new(), reclaimers: Reclaimers::new() })
    }
}

#[cfg(not(loom))]
static LEDGER: Mutex<Ledger> = empty_ledger();
#[cfg(loom)]
loom::lazy_static! {
    static ref LEDGER: Mutex<Ledger> = empty_ledger();
}

struct LedgerAndSlots;

impl Freeze for LedgerAndSlots {
    fn freeze(&'static self) -> Thaw {
        let mut ledger = lock!(LEDGER);
        let slots = credit::lock_all();
        Box::new(move |is_child| {
            drop(slots);
            if is_child {
                ledger.abandon_waiters();
            }
        })
    }
}

/// Serves the waiters when dropped, and wakes them once the lock is free.
pub(crate) struct LedgerGuard(Option<MutexGuard<'static, Ledger>>);

pub(crate) fn ledger() -> LedgerGuard {
    static ENROLMENT: Enrolment = Enrolment::new();
    ENROLMENT.ensure(&LedgerAndSlots);
    let mut ledger = lock!(LEDGER);
    if !ledger.tree.has_root() {
        ledger.tree.add_node(None, ROOT_NAME.into(), true);
        ledger.set_limit(ROOT, MemoryKind::Host, settings().max_bytes);
    }
    LedgerGuard(Some(ledger))
}

impl Deref for LedgerGuard {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        self.0.as_deref().expect("not used after `unlock`")
    }
}

impl DerefMut for LedgerGuard {
    fn deref_mut(&mut self) -> &mut Ledger {
        self.0.as_deref_mut().expect("not used after `unlock`")
    }
}

impl LedgerGuard {
    /// Unlocks, and leaves the waking to the caller, who may hold a lock of its own.
    pub(super) fn unlock(&mut self) -> Served {
        Served(ManuallyDrop::new(self.0.take().map(|mut ledger| ledger.serve_waiters())))
    }
}

impl Drop for LedgerGuard {
    fn drop(&mut self) {
        self.unlock();
    }
}

/// Waiters that were served. Dropping this wakes them, which runs user code.
#[derive(Debug, Default)]
pub struct Served(ManuallyDrop<Option<Vec<Waker>>>);

impl Drop for Served {
    // Nearly always there is nobody, which `ManuallyDrop` lets this find out without a call.
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn wake(wakers: Vec<Waker>) {
            wakers.into_iter().for_each(|waker| report(contain("a waker", || waker.wake())));
        }
        if let Some(wakers) = self.0.take() {
            wake(wakers);
        }
    }
}

/// Why a charge was not made.
pub(super) enum Denial {
    /// A limit is in the way. Freeing memory could change that.
    Short(Shortage),
    Final(Error),
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

pub(super) struct Shortage {
    /// The budget whose limit refused.
    pub(super) budget: NodeId,
    pub(super) has_pending: bool,
    /// Still without the budget's path and its largest holders.
    pub(super) figures: Box<Refusal>,
}

impl Account {
    pub(super) fn effective_limit(&self) -> Limit {
        self.limit.filter(|limit| limit.bytes < NO_LIMIT.bytes).unwrap_or(NO_LIMIT)
    }

    /// The bytes left under the limit, set-aside ones included.
    pub(super) fn headroom(&self) -> u64 {
        self.effective_limit().bytes.saturating_sub(self.admitted)
    }

    fn fits(&self, bytes: u64) -> bool {
        bytes <= self.headroom().saturating_sub(self.queue.set_aside)
    }

    /// Whether freed bytes may be reused without asking the ledger.
    fn is_calm(&self) -> bool {
        self.queue.is_empty() && self.admitted <= self.effective_limit().bytes
    }
}

impl Ledger {
    /// Charges a request, and leaves this thread some credit for the next.
    ///
    /// From [`Pool::Parked`] it takes over cached bytes, which the root has admitted already.
    pub(super) fn charge(
        &mut self,
        request: &Request,
        pool: Pool,
        sample: Option<&Sample>,
    ) -> Result<Receipt, Denial> {
        check_settings()?;
        self.tree.check_open(request.budget)?;
        let account = self.tree.account(request.budget, request.kind);
        let key = Key::new(request.budget, request.kind, request.site);
        if let Some(own) = credit::evict_key(credit::own_slot(), key) {
            self.absorb(own);
        }
        let root = (pool == Pool::Parked).then(|| self.tree.root_of(account));
        self.find_room(account, root, request.bytes)?;
        if let Some(root) = root.filter(|&root| self.tree.accounts[root].cached < request.bytes) {
            self.gather(root);
        }
        let holder =
            self.tree.holder(account, Origin { site: request.site, sample: sample.cloned() })?;
        self.book(holder, root, request.bytes, request.tally);
        if let Some(root) = root {
            self.tree.accounts[root].cached -= request.bytes;
        }
        // Credit in proportion to what is held keeps the peaks of small budgets close.
        self.lend(holder, key, (self.tree.holders[holder].bytes / 16).min(MAX_CREDIT / 2));
        Ok(Receipt::new(holder, request.tally))
    }

    /// Says whether a request would be charged, without charging it.
    pub(super) fn check_room(&mut self, request: &Request) -> Result<(), Denial> {
        check_settings()?;
        self.tree.check_open(request.budget)?;
        let account = self.tree.account(request.budget, request.kind);
        self.find_room(account, None, request.bytes)
    }

    /// Refunds bytes, and lets this thread batch its next refunds.
    pub(super) fn refund(&mut self, holder: HolderId, bytes: u64, tally: Tally) {
        self.unbook(holder, None, bytes, tally);
        self.resume_batching(holder);
    }

    /// False while the root is over its limit or has waiters, and so needs blocks really freed.
    pub(super) fn may_cache(&self, kind: MemoryKind) -> bool {
        self.tree.find_account(ROOT, kind).is_none_or(|root| self.tree.accounts[root].is_calm())
    }

    /// Turns a charge into cached bytes, if that is allowed.
    pub(super) fn park(&mut self, receipt: Receipt, bytes: u64) -> bool {
        let root = self.tree.root_of(self.tree.holders[receipt.holder()].account);
        if !self.may_cache(self.tree.accounts[root].kind) {
            return false;
        }
        self.unbook(receipt.holder(), Some(root), bytes, receipt.tally());
        self.tree.accounts[root].cached += bytes;
        self.resume_batching(receipt.holder());
        true
    }

    /// Admits bytes as cached, if there is room for them as things are.
    pub(super) fn add_cached(&mut self, kind: MemoryKind, bytes: u64) -> bool {
        let root = self.tree.account(ROOT, kind);
        let fits = self.find_room(root, None, bytes).is_ok();
        if fits {
            self.raise(root, None, bytes);
            self.tree.accounts[root].cached += bytes;
        }
        fits
    }

    pub(super) fn remove_cached(&mut self, kind: MemoryKind, bytes: u64) {
        let root = self.tree.account(ROOT, kind);
        if self.tree.accounts[root].cached < bytes {
            self.gather(root);
        }
        let bytes = bytes.min(self.tree.accounts[root].cached);
        self.tree.accounts[root].cached -= bytes;
        self.lower(root, None, bytes);
    }

    /// Moves a charge to another budget. Only the budgets that did not hold it before need room.
    pub(super) fn transfer(
        &mut self,
        receipt: Receipt,
        bytes: u64,
        to: NodeId,
    ) -> Result<Receipt, Denial> {
        self.tree.check_open(to)?;
        let (old, tally) = (receipt.holder(), receipt.tally());
        let from = self.tree.holders[old].account;
        let to = self.tree.account(to, self.tree.accounts[from].kind);
        let common = self.tree.chain(to).find(|&id| self.tree.chain(from).any(|other| other == id));
        self.find_room(to, common, bytes)?;
        let new = self.tree.holder(to, self.tree.holders[old].origin.clone())?;
        self.book(new, common, bytes, tally);
        self.unbook(old, common, bytes, tally);
        self.tree.prune_holder(old);
        Ok(Receipt::new(new, tally))
    }

    /// A request for more bytes under the same holder as `receipt`.
    pub(super) fn extension(&self, receipt: Receipt, bytes: u64) -> Request {
        let holder = &self.tree.holders[receipt.holder()];
        let account = &self.tree.accounts[holder.account];
        let site = holder.origin.site;
        Request { budget: account.node, kind: account.kind, site, bytes, tally: Tally::NONE }
    }

    pub(super) fn set_pending(&mut self, receipt: Receipt, bytes: u64, is_pending: bool) {
        let account = self.tree.holders[receipt.holder()].account;
        self.tree.edit_chain(account, None, |_, account| match is_pending {
            true => account.pending += bytes,
            false => account.pending -= bytes,
        });
    }

    pub(super) fn set_limit(&mut self, node: NodeId, kind: MemoryKind, limit: Option<Limit>) {
        let account = self.tree.account(node, kind);
        // Credit that was lent under the old limit must not outlive it.
        self.gather(account);
        self.tree.accounts[account].limit = limit;
        self.waiters.stir(account, &self.tree.accounts[account].queue);
    }

    /// Counts one handle less. Without handles a budget gets no credit, so its last refund comes
    /// through the ledger, which then removes it.
    pub(super) fn drop_handle(&mut self, node: NodeId) {
        self.tree.nodes[node].handles -= 1;
        if !self.tree.is_kept(node) {
            self.tree.nodes[node].handles += 1;
            self.gather_node(node);
            if !self.tree.nodes[node].shared {
                self.forget_tenants(node);
            }
            self.tree.nodes[node].handles -= 1;
            self.tree.prune(node);
        }
    }

    /// Stops keeping the named children of a node, once nobody can ask it for them.
    pub(super) fn forget_tenants(&mut self, node: NodeId) {
        while let Some(&child) = self.tree.nodes[node].shared_children.values().next() {
            self.tree.nodes[child].handles += 1;
            self.tree.unshare(child);
            self.drop_handle(child);
        }
    }

    /// Makes the figures of a node and of all below it exact until the lock is dropped.
    pub(crate) fn gather_node(&mut self, node: NodeId) {
        for at in 0..self.tree.nodes[node].accounts.len() {
            self.gather(self.tree.nodes[node].accounts[at]);
        }
    }

    /// Takes back all credit in an account's subtree.
    pub(super) fn gather(&mut self, account: AccountId) {
        let mut slots = std::mem::take(&mut self.tree.accounts[account].slots);
        while slots != 0 {
            let slot = slots.trailing_zeros() as usize;
            slots &= slots - 1;
            while let Some(entry) = credit::evict(slot, |entry| {
                self.tree.chain(self.tree.holders[entry.holder].account).any(|id| id == account)
            }) {
                self.absorb(entry);
            }
        }
    }

    fn find_room(
        &mut self,
        id: AccountId,
        stop: Option<AccountId>,
        bytes: u64,
    ) -> Result<(), Denial> {
        let mut next = Some(id);
        while let Some(id) = next.filter(|_| next != stop) {
            if !self.tree.accounts[id].fits(bytes) {
                self.gather(id);
                if !self.tree.accounts[id].fits(bytes) {
                    return Err(Denial::Short(self.shortage(id, bytes)));
                }
            }
            next = self.tree.accounts[id].parent;
        }
        Ok(())
    }

    /// The figures of a gathered account that lacks room for `requested`.
    pub(super) fn shortage(&self, id: AccountId, requested: u64) -> Shortage {
        let account = &self.tree.accounts[id];
        let figures = Box::new(Refusal {
            budget: String::new(),
            kind: account.kind,
            physical: false,
            requested,
            used: account.admitted - account.cached,
            cached: account.cached,
            set_aside: account.queue.set_aside,
            limit: account.effective_limit(),
            top_budgets: Vec::new(),
            top_sites: Vec::new(),
        });
        Shortage { budget: account.node, has_pending: account.pending > 0, figures }
    }

    /// Gives this thread an entry for `holder`, with up to `wanted` bytes of credit.
    fn lend(&mut self, holder: HolderId, key: Key, wanted: u64) {
        if self.tree.holders[holder].origin.sample.is_some() {
            return;
        }
        let account = self.tree.holders[holder].account;
        let chain = || self.tree.chain(account).map(|id| &self.tree.accounts[id]);
        let is_open =
            |account: &Account| account.is_calm() && !self.tree.nodes[account.node].closed;
        if !self.tree.is_kept(self.tree.accounts[account].node) || !chain().all(is_open) {
            return;
        }
        // A share of the headroom only, or threads near a limit would keep gathering each other's.
        let credit = chain().map(|account| account.headroom() / 8).fold(wanted, u64::min);
        self.book(holder, None, credit, Tally::NONE);
        self.tree.holders[holder].entries += 1;
        let slot = credit::own_slot();
        self.tree.edit_chain(account, None, |_, account| account.slots |= 1 << slot);
        if let Some(displaced) = credit::install(slot, Entry::new(key, holder, credit)) {
            self.absorb(displaced);
        }
    }

    /// Replaces this thread's entry for `holder`, which is full or missing, with an empty one.
    fn resume_batching(&mut self, holder: HolderId) {
        let full = credit::evict(credit::own_slot(), |entry| entry.holder == holder);
        let Account { node, kind, .. } = self.tree.accounts[self.tree.holders[holder].account];
        self.lend(holder, Key::new(node, kind, self.tree.holders[holder].origin.site), 0);
        match full {
            Some(entry) => self.absorb(entry),
            None => self.tree.prune_holder(holder),
        }
    }

    /// Books what an evicted entry did, and takes back what it had left.
    fn absorb(&mut self, entry: Entry) {
        let account = self.tree.holders[entry.holder].account;
        self.book(entry.holder, None, 0, entry.tally);
        self.unbook(entry.holder, None, entry.credit, Tally::NONE);
        if entry.parked > 0 {
            let root = self.tree.root_of(account);
            self.unbook(entry.holder, Some(root), entry.parked, Tally::NONE);
            self.tree.accounts[root].cached += entry.parked;
        }
        self.tree.holders[entry.holder].entries -= 1;
        self.tree.prune_holder(entry.holder);
    }

    /// Adds a charge to a holder. From `stop` upwards its bytes are admitted already.
    pub(super) fn book(&mut self, id: HolderId, stop: Option<AccountId>, bytes: u64, tally: Tally) {
        let holder = &mut self.tree.holders[id];
        holder.bytes += bytes;
        holder.tally.add(tally);
        let account = holder.account;
        self.raise(account, stop, bytes);
        self.add_to_counts(account, tally.count);
    }

    /// Takes a charge off a holder. From `stop` upwards its bytes stay admitted.
    fn unbook(&mut self, id: HolderId, stop: Option<AccountId>, bytes: u64, tally: Tally) {
        let holder = &mut self.tree.holders[id];
        holder.bytes -= bytes;
        holder.tally.subtract(tally);
        let account = holder.account;
        self.lower(account, stop, bytes);
        self.add_to_counts(account, tally.count.wrapping_neg());
    }

    fn add_to_counts(&mut self, id: AccountId, change: u64) {
        if change != 0 {
            self.tree.edit_chain(id, None, |_, account| {
                account.count = account.count.wrapping_add(change)
            });
        }
    }

    fn raise(&mut self, id: AccountId, stop: Option<AccountId>, bytes: u64) {
        if bytes > 0 {
            self.tree.edit_chain(id, stop, |_, account| {
                account.admitted += bytes;
                account.peak = account.peak.max(account.admitted);
            });
        }
    }

    fn lower(&mut self, id: AccountId, stop: Option<AccountId>, bytes: u64) {
        if bytes > 0 {
            self.tree.edit_chain(id, stop, |id, account| {
                account.admitted -= bytes;
                account.queue.offer(bytes);
                self.waiters.stir(id, &account.queue);
            });
        }
    }
}
