//! Calls the reclaimers in a shortage. The one whose budget holds the most goes first.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::physical::trimming;
use super::shortage::Shortage;
use crate::base::events;
use crate::base::faults::{contain, report};
use crate::base::refusal::{MemoryKind, Pressure};
use crate::budget::ledger::settings::settings;
use crate::budget::ledger::tree::{Level, Node, Registration, Serial, Shortlist};
use crate::budget::meter::uncharged;
use crate::os::clock::coarse_millis;

const FROM_SETTINGS: u64 = u64::MAX;
static MAX_RETRIES: AtomicU64 = AtomicU64::new(FROM_SETTINGS);

/// The most calls of each reclaimer before a refusal: 10, or `NATPTR_MAX_RETRIES`.
#[doc(alias = "maxRetries")]
pub fn max_retries() -> u32 {
    u32::try_from(MAX_RETRIES.load(Relaxed)).unwrap_or_else(|_| settings().max_retries)
}

/// Changes [`max_retries`]. With 0, no reclaimer runs.
pub fn set_max_retries(rounds: u32) {
    MAX_RETRIES.store(rounds.into(), Relaxed);
}

thread_local! {
    static RECLAIMING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a reclaimer.
pub(crate) fn is_reclaiming() -> bool {
    RECLAIMING.get()
}

/// A budget with more reclaimers than this keeps a [`Shortlist`], since putting them in order takes
/// far longer than an eviction.
const MANY: usize = 64;
/// A shortlist lasts for one call for each so many reclaimers. The cost of making it is thus the same
/// for each call, however many there are.
const RECLAIMERS_PER_CALL: usize = 4;
const LIFETIME_MILLIS: u64 = 1000;

/// A reclaimer's place in the order: an estimate of the bytes that it can free, and its age.
type Key = (u64, Reverse<u64>);

/// The reclaimers that may still be called for the shortage of one budget.
pub(super) struct ReclaimerOrder {
    pub(super) full: Arc<Node>,
    /// `None` for the physical limit.
    kind: Option<MemoryKind>,
    /// The last entry is the next to call. `None` while the budget's shortlist is followed.
    own: Option<BTreeMap<Key, Weak<Registration>>>,
    /// By a reclaimer's number. One that freed nothing has had all its calls.
    calls: HashMap<u64, u32>,
}

impl ReclaimerOrder {
    /// The reclaimers of the full budget and of the budgets below it.
    pub(super) fn new(Shortage { node, figures, .. }: &Shortage) -> Self {
        // A reclaimer's own allocations must not start the reclaimers again.
        let own = (is_reclaiming() || max_retries() == 0).then(BTreeMap::new);
        let kind = (!figures.physical).then_some(figures.kind);
        Self { full: Arc::clone(node), kind, own, calls: HashMap::new() }
    }

    fn bytes_of(&self, node: &Arc<Node>) -> u64 {
        match self.kind {
            Some(kind) => node.find_level(kind).map_or(0, Level::held),
            None => node.bytes_in_ram(),
        }
    }

    fn rank_all(&self) -> BTreeMap<Key, Weak<Registration>> {
        let reclaimers = self.full.reclaimers.members();
        let nodes: HashMap<Serial, _> =
            reclaimers.iter().map(|it| (it.node.serial, &it.node)).collect();
        // Bytes in a descendant that has its own reclaimer count for that reclaimer alone. `below`
        // sums those bytes for the nearest ancestor with a reclaimer, so they can be subtracted
        // there.
        let mut below = HashMap::<Serial, u64>::new();
        for node in nodes.values() {
            if let Some(above) = node.lineage().skip(1).find(|it| nodes.contains_key(&it.serial)) {
                let sum = below.entry(above.serial).or_default();
                *sum = sum.saturating_add(self.bytes_of(node));
            }
        }
        drop(nodes);
        let rank = |reclaimer: Arc<Registration>| {
            let below = below.get(&reclaimer.node.serial).copied().unwrap_or(0);
            let key =
                (self.bytes_of(&reclaimer.node).saturating_sub(below), Reverse(reclaimer.number));
            (key, downgrade(reclaimer))
        };
        reclaimers.into_iter().map(rank).collect()
    }

    fn may_call(&self, (_, Reverse(number)): &Key) -> bool {
        self.calls.get(number).is_none_or(|&calls| calls < max_retries())
    }

    /// The lock is only tried, so that neither a reclaimer's thread nor the child of a `fork` waits.
    fn with_shortlist<R>(
        &self,
        edit: impl FnOnce(&mut Option<Box<Shortlist>>) -> Option<R>,
    ) -> Option<R> {
        let tries = (0..1000).inspect(|&tried| {
            if tried > 0 {
                std::thread::yield_now()
            }
        });
        let mut shortlist = tries.filter_map(|_| self.full.shortlist.try_lock().ok()).next()?;
        uncharged(|| edit(&mut shortlist))
    }

    fn next(&mut self) -> Option<(Key, Weak<Registration>)> {
        if self.own.is_none() {
            let listed = self.with_shortlist(|shortlist| {
                let list = shortlist.as_mut().filter(|list| {
                    list.kind == self.kind && coarse_millis() < list.expires_at_millis
                })?;
                list.calls_left = list.calls_left.checked_sub(1)?;
                let (&key, reclaimer) =
                    list.reclaimers.iter().rev().find(|(key, _)| self.may_call(key))?;
                Some((key, reclaimer.clone()))
            });
            if listed.is_some() {
                return listed;
            }
            let mut all = self.rank_all();
            self.with_shortlist(|shortlist| {
                let (kind, calls_left) = (self.kind, all.len() / RECLAIMERS_PER_CALL);
                let list = || {
                    Box::new(Shortlist {
                        kind,
                        reclaimers: all.clone(),
                        calls_left,
                        expires_at_millis: coarse_millis() + LIFETIME_MILLIS,
                    })
                };
                std::mem::replace(shortlist, (all.len() > MANY).then(list)).map(drop)
            });
            all.retain(|key, _| self.may_call(key));
            self.own = Some(all);
        }
        self.own.as_mut()?.pop_last()
    }

    /// Calls the next reclaimer, and says whether there was one.
    ///
    /// An attempt under the physical limit takes system calls. So there, this function goes on
    /// until a reclaimer has freed something.
    pub(super) fn call_next(&mut self, pressure: Pressure) -> bool {
        let mut has_any = false;
        while let Some((key @ (bytes, age), weak)) = self.next() {
            has_any = true;
            let freed = weak.upgrade().map_or(0, |reclaimer| call(reclaimer, &self.full, pressure));
            // One that freed anything gets another turn, up to `max_retries`.
            let calls = self.calls.entry(age.0).or_default();
            *calls = if freed > 0 { *calls + 1 } else { u32::MAX };
            let again = (freed > 0).then_some(((bytes.saturating_sub(freed), age), weak));
            self.with_shortlist(|shortlist| {
                let reclaimers = &mut shortlist.as_mut()?.reclaimers;
                reclaimers.remove(&key).map(|_| reclaimers.extend(again.clone()))
            });
            let again = again.filter(|(key, _)| self.may_call(key));
            self.own.iter_mut().for_each(|own| own.extend(again.clone()));
            if freed > 0 || !pressure.is_physical() {
                break;
            }
        }
        has_any
    }
}

/// Calls each reclaimer whose budget `is_wanted`, as if all of that budget's host memory were needed. Gives
/// their number, and the bytes that they freed.
pub(crate) fn call_each(is_wanted: impl Fn(&Arc<Node>) -> bool) -> (usize, u64) {
    let all: Vec<_> = Node::root().reclaimers.members().into_iter().map(downgrade).collect();
    let freed = all.iter().filter_map(Weak::upgrade).filter_map(|reclaimer| {
        let node = Arc::clone(&reclaimer.node);
        let call_once = || {
            call(
                Arc::clone(&reclaimer),
                &node,
                Pressure::for_all(node.level(MemoryKind::Host).held()),
            )
        };
        let rounds = std::iter::repeat_with(call_once).take(max_retries().max(1) as usize);
        let freed = is_wanted(&node)
            .then(|| rounds.take_while(|&freed| freed > 0).fold(0, u64::saturating_add));
        let_go(reclaimer);
        freed
    });
    freed.fold((0, 0), |(count, sum), freed| (count + 1, sum.saturating_add(freed)))
}

/// Returns the bytes that the reclaimer freed for a shortage at `full`.
fn call(reclaimer: Arc<Registration>, full: &Arc<Node>, pressure: Pressure) -> u64 {
    RECLAIMING.set(true);
    let freed = contain("a reclaimer", || (reclaimer.reclaim)(&pressure));
    RECLAIMING.set(false);
    let freed = freed.map_err(|panicked| report(Err(panicked))).unwrap_or(0);
    events::reclaimed(|| full.path(), pressure.kind(), pressure.needed_bytes(), freed);
    if freed > 0 {
        trimming::resume();
    }
    let_go(reclaimer);
    freed
}

fn downgrade(reclaimer: Arc<Registration>) -> Weak<Registration> {
    let weak = Arc::downgrade(&reclaimer);
    let_go(reclaimer);
    weak
}

/// If the reclaimer was removed meanwhile, this reference is the last. The drop of its closure is then
/// user code, and may panic.
fn let_go(reclaimer: Arc<Registration>) {
    report(contain("a reclaimer's drop", || drop(reclaimer)));
}
