//! The kinds of request that a service has, such as `POST /orders/{id}`, and what each has grown to.
//!
//! The table only grows, up to a bound. The allocator reads it, so its locks are only ever tried.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use once_cell::race::OnceBox;

use super::path::{beginning, label};
use crate::os::stack::MAX_FRAMES;

const LONGEST_NAME: usize = 100;
/// The most routes of each [`Naming`]. Paths that clients make up thus keep out no other route.
const MOST: [usize; 3] = [1024, 256, 256];
const PLACES: usize = 2048;
const OTHERS: &str = "other routes";
/// Peaks are counted in four ranges from each power of two to the next, up to 2^48.
const RANGES: usize = 4 * 49;

/// By the hash of a route's name, or in the first free place after that.
static ROUTES: [OnceBox<Route>; PLACES] = [const { OnceBox::new() }; PLACES];
static COUNTS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Where the name of a route comes from.
#[derive(Clone, Copy, Debug)]
pub enum Naming {
    /// The program.
    Declared,
    /// A client's path.
    Asked,
    /// A client's path that the service has turned out to serve.
    Served,
}

/// One kind of request.
#[allow(missing_debug_implementations)]
pub struct Route {
    /// Its place in the table.
    pub id: usize,
    /// The name of its requests' budgets.
    pub name: Arc<str>,
    pub(super) label: Arc<str>,
    peaks: [AtomicU64; RANGES],
    refused: AtomicU64,
    shed: AtomicU64,
    /// The greatest peak of a request that has ended, and the name of its tenant.
    largest: Record<Option<Arc<str>>>,
    /// The stack that was sampled in the request that held the most at the time.
    stack: Record<[usize; MAX_FRAMES]>,
}

/// The highest figure so far, and something about it.
struct Record<T>(AtomicU64, Mutex<T>);

impl<T> Record<T> {
    fn new(about: T) -> Self {
        Self(AtomicU64::new(0), Mutex::new(about))
    }

    fn offer(&self, figure: u64, about: impl FnOnce() -> T) {
        if figure > self.0.load(Relaxed)
            && figure > self.0.fetch_max(figure, Relaxed)
            && let Ok(mut kept) = self.1.try_lock()
        {
            *kept = about();
        }
    }
}

/// What the requests of a route have done since the process began.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct RouteFigures {
    /// Those that have run and ended.
    pub requests: u64,
    pub refused: u64,
    pub shed: u64,
    /// The median of their peaks, to within an eighth.
    pub usual_bytes: u64,
    pub largest_bytes: u64,
    pub tenant_of_largest: Option<Arc<str>>,
    /// Return addresses, innermost first.
    pub stack: Vec<usize>,
}

impl Route {
    /// The route of this name. `None` if it is new, and there are too many.
    pub fn named(name: &str, naming: Naming) -> Option<&'static Self> {
        let count_one = |count| (count < MOST[naming as usize]).then_some(count + 1);
        let may_add = || COUNTS[naming as usize].fetch_update(Relaxed, Relaxed, count_one).is_ok();
        Self::find(beginning(name, name.len().min(LONGEST_NAME)), may_add)
    }

    /// Stands for all that [`named`](Self::named) has no place for.
    pub fn others() -> &'static Self {
        Self::find(OTHERS, || true).expect("the table always has free places")
    }

    fn find(name: &str, may_add: impl Fn() -> bool) -> Option<&'static Self> {
        let hash =
            BuildHasherDefault::<DefaultHasher>::default().hash_one(name) as usize % ROUTES.len();
        for id in (hash..ROUTES.len()).chain(0..hash) {
            (ROUTES[id].get().is_some() || may_add()).then_some(())?;
            let route = ROUTES[id].get_or_init(|| Box::new(Self::new(id, name.into())));
            if &*route.name == name {
                return Some(route);
            }
        }
        None
    }

    fn new(id: usize, name: Arc<str>) -> Self {
        Self {
            id,
            label: label(&name),
            name,
            peaks: [const { AtomicU64::new(0) }; RANGES],
            refused: AtomicU64::new(0),
            shed: AtomicU64::new(0),
            largest: Record::new(None),
            stack: Record::new([0; MAX_FRAMES]),
        }
    }

    pub(crate) fn with_id(id: usize) -> Option<&'static Self> {
        ROUTES.get(id)?.get()
    }

    /// All routes, in no particular order.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        ROUTES.iter().filter_map(OnceBox::get)
    }

    pub(super) fn count_shed(&self) {
        self.shed.fetch_add(1, Relaxed);
    }

    pub(super) fn count_ended(
        &self,
        peak: u64,
        was_refused: bool,
        tenant: impl FnOnce() -> Option<Arc<str>>,
    ) {
        let power = peak.max(4).ilog2();
        let range = 4 * power as usize + (peak.max(4) >> (power - 2)) as usize % 4;
        self.peaks[range.min(RANGES - 1)].fetch_add(1, Relaxed);
        if was_refused {
            self.refused.fetch_add(1, Relaxed);
        }
        self.largest.offer(peak, tenant);
    }

    /// `frames` are those of an allocation in a request that holds `bytes`.
    pub(crate) fn offer_stack(&self, bytes: u64, frames: &[usize; MAX_FRAMES]) {
        self.stack.offer(bytes, || *frames);
    }

    /// The greatest peak of a request that has ended.
    pub fn largest_bytes(&self) -> u64 {
        self.largest.0.load(Relaxed)
    }

    /// The figures as they are now.
    pub fn figures(&self) -> RouteFigures {
        let (counts, largest_bytes) =
            (self.peaks.each_ref().map(|it| it.load(Relaxed)), self.largest_bytes());
        let (requests, mut below) = (counts.iter().sum::<u64>(), 0);
        let median = counts.iter().position(|count| {
            below += count;
            2 * below >= requests
        });
        let middle_of = |range: usize| (9 + 2 * (range as u64 % 4)) << (range / 4) >> 3;
        let stack = self.stack.1.try_lock().map_or([0; MAX_FRAMES], |frames| *frames);
        RouteFigures {
            requests,
            refused: self.refused.load(Relaxed),
            shed: self.shed.load(Relaxed),
            usual_bytes: median.map_or(0, middle_of).min(largest_bytes),
            largest_bytes,
            tenant_of_largest: self.largest.1.try_lock().ok().and_then(|name| name.clone()),
            stack: stack.into_iter().take_while(|&address| address != 0).collect(),
        }
    }
}
