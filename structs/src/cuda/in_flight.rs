//! Host memory that asynchronous work still uses.
//!
//! All unfinished work on one allocation shares one hold, which keeps guards away and puts off the
//! free. The hold ends when the last event is seen to be done: by a call that synchronises, or else
//! by the deallocator thread.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use pointer_core::__internal::{Access, Hold};
use pointer_core::Result;

use super::queue::{Marker, Queue, lock};

static FLIGHTS: Mutex<BTreeMap<usize, Weak<Flight>>> = Mutex::new(BTreeMap::new());

pub(super) struct Flight {
    key: usize,
    pub(super) state: Mutex<FlightState>,
}

#[derive(Default)]
pub(super) struct FlightState {
    /// The second hold is a pin, so that dropping the first under the lock never runs a deallocator.
    holds: Option<(Hold, Hold)>,
    uses: Vec<Use>,
}

struct Use {
    queue: Arc<Queue>,
    end: Arc<Marker>,
    wrote: bool,
}

impl Flight {
    pub(super) fn of(pin: &Hold) -> Arc<Self> {
        let mut flights = lock(&FLIGHTS);
        flights.get(&pin.key()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let flight = Arc::new(Self { key: pin.key(), state: Mutex::default() });
            flights.insert(pin.key(), Arc::downgrade(&flight));
            flight
        })
    }

    /// Forgets the work that is done, and ends the hold if none is left.
    pub(super) fn settle(&self) {
        let mut state = lock(&self.state);
        // A query fails only when the context is dead, and then its work has stopped as well.
        let done: Vec<Use> =
            state.uses.extract_if(.., |work| work.end.is_done().unwrap_or(true)).collect();
        let is_idle = state.uses.is_empty();
        let pin = state.holds.take_if(|_| is_idle).map(|(_access, pin)| pin);
        drop(state);
        drop((pin, done));
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut flights = lock(&FLIGHTS);
        if flights.get(&self.key).is_some_and(|flight| flight.strong_count() == 0) {
            flights.remove(&self.key);
        }
    }
}

impl FlightState {
    /// Holds the memory for work that `queue` is about to get, after the work that it conflicts with.
    pub(super) fn claim(&mut self, pin: &Hold, queue: &Arc<Queue>, writes: bool) -> Result<()> {
        match &mut self.holds {
            Some((hold, _)) if writes && hold.access() == Access::Read => hold.upgrade()?,
            Some(_) => {}
            none => {
                let access = if writes { Access::Write } else { Access::Read };
                *none = Some((pin.again(access)?, pin.again(Access::Pin)?));
            }
        }
        let mut conflicts = self
            .uses
            .iter()
            .filter(|work| (writes || work.wrote) && !Arc::ptr_eq(&work.queue, queue));
        conflicts.try_for_each(|work| queue.wait(&work.end))
    }

    /// Notes that the claimed work ends at `end`.
    pub(super) fn lasts_until(&mut self, queue: &Arc<Queue>, end: &Arc<Marker>, wrote: bool) {
        match self.uses.iter_mut().find(|work| Arc::ptr_eq(&work.queue, queue)) {
            Some(work) => (work.end, work.wrote) = (Arc::clone(end), work.wrote || wrote),
            None => self.uses.push(Use { queue: Arc::clone(queue), end: Arc::clone(end), wrote }),
        }
    }
}

/// Ends every hold whose work is done.
pub(super) fn settle_all() {
    let flights: Vec<Arc<Flight>> = lock(&FLIGHTS).values().filter_map(Weak::upgrade).collect();
    flights.iter().for_each(|flight| flight.settle());
}
