//! Admission: a request that is expected to be large starts only if there is room for it.
//!
//! What a request is expected to add, and has not added yet, is its *promise*. A request that does not
//! fit beside the others' promises waits for a moment, and is then *shed*. A small request starts at once.
//!
//! A guess can let in several requests that each need all of their tenant's room. Each could then hold up one
//! of the runtime's workers in the overflow file. So such requests of one tenant take *turns* to be polled.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use pointer_core::extend::service::blame::{self, CALM_SHARE, MODEST_SHARE};
use pointer_core::extend::service::served::{Followed, held_and_peak, overdraft, shed};
use pointer_core::extend::service::{
    Gauge, Observed, Wakeup, gauge_now, last_room, make_room, unwritten,
};
use pointer_core::{Budget, Result, max_physical_bytes};

/// A request is small if it is expected to take less than this share of the physical limit, and less
/// than that share of its tenant's limit.
const SMALL_SHARES: [u64; 2] = [256, 16];
/// A request of an unknown kind is expected to take as many times its body as parsed JSON can. So few
/// of them start before the first has shown what they take. That guess must not get one shed, and is
/// dropped after half of the longest wait.
const GUESS_FACTORS: [u64; 2] = [64, 2];
/// Once the room is gone, small requests wait too while so many others run.
const MOST_WITHOUT_ROOM: usize = 64;

const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Memory can become free without the end of a request, so a waiting one looks this often.
const RETRY: Duration = Duration::from_millis(25);
const WOKEN_AT_ONCE: usize = 4;
/// A request may wait for long before it grows. Its promise must not keep others out meanwhile, and
/// least of all while half of the limit is free.
const PROMISE_LIFETIME: Duration = Duration::from_secs(1);
const PROMISE_LIFETIME_WITH_SPARE: Duration = Duration::from_millis(100);
const READING_LIFETIME: Duration = Duration::from_millis(20);
const BETWEEN_TRIMS: Duration = Duration::from_millis(50);

/// All layers of a process share it, as they share the memory.
static GATE: Mutex<Gate> = Mutex::new(Gate {
    large: Vec::new(),
    waiting: BTreeMap::new(),
    turns: BTreeMap::new(),
    last_number: 0,
    reading: None,
    trimmed_at: None,
});
/// The requests that have started and are not answered yet.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

struct Gate {
    large: Vec<Large>,
    /// In order of arrival.
    waiting: BTreeMap<u64, Waker>,
    /// The tenants whose turn is taken, each with the requests that wait for it.
    turns: BTreeMap<u64, Vec<Waker>>,
    last_number: u64,
    reading: Option<Reading>,
    trimmed_at: Option<Instant>,
}

/// A request that was admitted, and may be large.
struct Large {
    request: Followed,
    tenant: u64,
    expected: u64,
    /// It is forgotten once it holds less than this and has no promise.
    small: u64,
    since: Instant,
}

impl Large {
    fn new(ticket: &Ticket, request: &Budget) -> Self {
        Self {
            request: Followed::new(request),
            tenant: Observed::new(&ticket.tenant).id(),
            expected: ticket.expected,
            small: ticket.small,
            since: Instant::now(),
        }
    }
}

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    gauge: Gauge,
    /// What the budgets held at that time.
    held: u64,
}

/// The large requests under one limit.
#[derive(Default)]
struct Load {
    count: usize,
    held: u64,
    promised: u64,
    promised_lately: u64,
}

impl Load {
    /// With no other large request, waiting would bring no room. The request then starts whatever it
    /// needs, so that no tenant is locked out.
    fn leaves(&self, needed: u64, room: i128, limit: u64) -> bool {
        let promised =
            if room > i128::from(limit / 2) { self.promised_lately } else { self.promised };
        self.count == 0 || room >= i128::from(promised) + i128::from(needed)
    }
}

fn gate() -> MutexGuard<'static, Gate> {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A request's place at the gate.
pub(super) struct Ticket {
    tenant: Budget,
    body_bytes: u64,
    expected: u64,
    expected_in_tenant: u64,
    small: u64,
    takes_turns: bool,
    stage: Stage,
}

/// Lets the tenant's next request be polled when it is dropped.
pub(super) struct Turn(u64);

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(false);
        let waiting = gate().turns.remove(&self.0);
        waiting.into_iter().flatten().for_each(Waker::wake);
    }
}

enum Stage {
    New,
    Waiting { number: u64, until: Instant, _wakeup: Wakeup },
    Admitted,
    Shed,
}

/// The limit that has no room: the physical one with its gauge, or else the tenant's.
struct Full(Option<Gauge>);

impl Ticket {
    pub(super) fn new(tenant: Budget, body_bytes: u64) -> Self {
        Self {
            tenant,
            body_bytes,
            expected: 0,
            expected_in_tenant: 0,
            small: 0,
            takes_turns: false,
            stage: Stage::New,
        }
    }

    /// Counts a request among the large ones if it was admitted as a small one, and has grown.
    pub(super) fn note_peak(&mut self, request: &Budget, peak: u64) {
        if self.expected < self.small && peak >= self.small {
            self.expected = peak;
            let mut gate = gate();
            // Only an admission would otherwise remove those that have ended.
            if gate.large.len() == gate.large.capacity() {
                gate.large.retain(|large| large.request.held_and_peak().is_some());
            }
            gate.large.push(Large::new(self, request));
        }
    }

    /// Keep the result while the admitted request is polled.
    pub(super) fn poll_turn(&self, waker: &Waker) -> Poll<Option<Turn>> {
        // Below a second layer, a request would wait for the turn that it has itself.
        if !self.takes_turns || HAS_TURN.get() {
            return Poll::Ready(None);
        }
        let (tenant, waker) = (Observed::new(&self.tenant).id(), waker.clone());
        match gate().turns.entry(tenant) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push(waker),
            Entry::Vacant(free) => {
                free.insert(Vec::new());
                HAS_TURN.set(true);
                return Poll::Ready(Some(Turn(tenant)));
            }
        }
        Poll::Pending
    }

    /// `known` gives what requests of this kind have grown to: the tenant's own, and anyone's.
    pub(super) fn poll(
        &mut self,
        request: &Budget,
        known: impl FnOnce() -> [Option<u64>; 2],
        waker: &Waker,
    ) -> Poll<Result<()>> {
        let has_waited_long = match self.stage {
            Stage::Admitted => return Poll::Ready(Ok(())),
            Stage::Waiting { until, .. } => until < Instant::now() + LONGEST_WAIT / 2,
            Stage::New | Stage::Shed => false,
        };
        let limits =
            [max_physical_bytes(), self.tenant.limit()].map(|limit| limit.unwrap_or(u64::MAX));
        let guess = || self.body_bytes.saturating_mul(GUESS_FACTORS[usize::from(has_waited_long)]);
        // Another tenant's greed is no reason to shed a request for its own tenant's limit.
        let [own, of_all] = known();
        let figures = [own.or(of_all), own.or(of_all.filter(|_| !has_waited_long))];
        // A request that would need more than either limit is stopped before it has that much.
        let most = (limits[0] / 2).min(limits[1]);
        [self.expected, self.expected_in_tenant] =
            figures.map(|it| it.unwrap_or_else(guess).min(most));
        self.takes_turns |= self.expected > most / 2;
        self.small = (limits[0] / SMALL_SHARES[0]).min(limits[1] / SMALL_SHARES[1]);
        let outcome = match self.expected >= self.small {
            true => self.admit_large(request),
            false if last_room() > 0 || RUNNING.load(Relaxed) < MOST_WITHOUT_ROOM => Ok(()),
            false => gauge_now()
                .filter(|gauge| gauge.room() <= 0)
                .map_or(Ok(()), |it| Err(Full(Some(it)))),
        };
        let Err(Full(gauge)) = outcome else {
            self.leave_for(Stage::Admitted);
            RUNNING.fetch_add(1, Relaxed);
            return Poll::Ready(Ok(()));
        };
        if self.wait(waker) {
            return Poll::Pending;
        }
        self.leave_for(Stage::Shed);
        Poll::Ready(Err(shed(request, &self.tenant, self.expected, gauge)))
    }

    fn admit_large(&self, request: &Budget) -> Result<(), Full> {
        let outcome = gate().admit(self, request);
        let Err(Full(Some(_))) = outcome else { return outcome };
        // Free pages that an allocator keeps look like used memory, and so do pages counted twice.
        if gate().is_trim_due() {
            unwritten::recount();
            make_room(2, false);
            gate().reading = None;
            return gate().admit(self, request);
        }
        outcome
    }

    /// Says whether the request may go on waiting.
    fn wait(&mut self, waker: &Waker) -> bool {
        let (now, own) = (Instant::now(), waker.clone());
        let Ok(_wakeup) = Wakeup::set(now + RETRY, waker.clone()) else { return false };
        let mut gate = gate();
        gate.last_number += 1;
        let (number, until) = match self.stage {
            Stage::Waiting { number, until, .. } => (number, until),
            _ => (gate.last_number, now + LONGEST_WAIT),
        };
        let old = gate.waiting.insert(number, own);
        drop((gate, old));
        self.stage = Stage::Waiting { number, until, _wakeup };
        now < until
    }

    fn leave_for(&mut self, stage: Stage) {
        match std::mem::replace(&mut self.stage, stage) {
            Stage::Waiting { number, .. } => {
                let waker = gate().waiting.remove(&number);
                drop(waker);
            }
            Stage::Admitted => {
                RUNNING.fetch_sub(1, Relaxed);
                if self.expected >= self.small {
                    let first: Vec<_> =
                        gate().waiting.values().take(WOKEN_AT_ONCE).cloned().collect();
                    first.into_iter().for_each(Waker::wake);
                }
            }
            Stage::New | Stage::Shed => {}
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.leave_for(Stage::Shed);
    }
}

impl Gate {
    fn admit(&mut self, ticket: &Ticket, request: &Budget) -> Result<(), Full> {
        let (now, tenant, expected) =
            (Instant::now(), Observed::new(&ticket.tenant).id(), ticket.expected);
        let (mut all, mut own) = (Load::default(), Load::default());
        let modest = max_physical_bytes().map_or(0, |limit| limit / MODEST_SHARE);
        let mut has_young = false;
        self.large.retain(|large| {
            let Some([held, peak]) = large.request.held_and_peak() else { return false };
            let promise = |lifetime| {
                if now - large.since < lifetime { large.expected.saturating_sub(peak) } else { 0 }
            };
            let is_large = held >= large.small || promise(PROMISE_LIFETIME) > 0;
            has_young |= is_large && large.tenant == tenant && now - large.since < 2 * LONGEST_WAIT;
            // The last of the room is kept for modest requests, so these wait only for each other.
            let is_rival = expected >= modest || large.expected.max(held) < modest;
            for (load, counts) in [(&mut all, is_rival), (&mut own, large.tenant == tenant)] {
                if counts {
                    load.count += usize::from(is_large);
                    load.held += held;
                    load.promised += promise(PROMISE_LIFETIME);
                    load.promised_lately += promise(PROMISE_LIFETIME_WITH_SPARE);
                }
            }
            is_large || now - large.since < PROMISE_LIFETIME
        });

        // The root's default limit is the container's, for which the gauge stands.
        if let Some(limit) = ticket.tenant.limit().filter(|_| ticket.tenant != Budget::root()) {
            let room = i128::from(limit) - i128::from(held_and_peak(&ticket.tenant)[0]);
            // Old requests may never end. They keep others out only while the tenant is overdrawn.
            let fits =
                (room >= 0 && !has_young) || own.leaves(ticket.expected_in_tenant, room, limit);
            fits.then_some(()).ok_or(Full(None))?;
        }
        if let Some((gauge, room)) = self.room(now).filter(|_| all.count > 0) {
            // What the rivals have in the overflow file is no less of a load.
            let room = room - i128::from(gauge.overflowed.min(all.held));
            // A guess can be too low, and the last of the room is for the small requests.
            let (limit, needed) =
                (gauge.limit_bytes(), expected + expected.min(gauge.limit_bytes() / CALM_SHARE));
            let is_offender = || overdraft(&ticket.tenant).is_some();
            let with_offenders = || room + i128::from(blame::recoverable_bytes());
            let fits = all.leaves(needed, room, limit)
                || (!is_offender() && all.leaves(needed, with_offenders(), limit));
            fits.then_some(()).ok_or(Full(Some(gauge)))?;
        }
        self.large.push(Large::new(ticket, request));
        Ok(())
    }

    /// A recent gauge, and its room less what the budgets have gained since.
    fn room(&mut self, now: Instant) -> Option<(Gauge, i128)> {
        let [held, _] = held_and_peak(&Budget::root());
        let new = || {
            Some(Reading { at: now, gauge: max_physical_bytes().and_then(|_| gauge_now())?, held })
        };
        self.reading = self.reading.filter(|it| now - it.at < READING_LIFETIME).or_else(new);
        let Reading { gauge, held: held_then, .. } = self.reading?;
        // What was freed may have been in the overflow file, which gives no room.
        let held = if gauge.overflowed > 0 { held.max(held_then) } else { held };
        Some((gauge, gauge.room() + i128::from(held_then) - i128::from(held)))
    }

    fn is_trim_due(&mut self) -> bool {
        let is_due = self.trimmed_at.is_none_or(|at| at.elapsed() >= BETWEEN_TRIMS);
        self.trimmed_at = if is_due { Some(Instant::now()) } else { self.trimmed_at };
        is_due
    }
}
