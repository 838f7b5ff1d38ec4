//! Keeps a query's budget in step with its book, and decides what is refused.
//!
//! A *consumer* is an operator that *declares* its memory to DataFusion's pool. The query's *book*
//! records those bytes. A *settlement* then changes the budget's reservations to match the book.

use std::iter::successors;
use std::sync::Arc;

use datafusion_common::{DataFusionError, Result};
use datafusion_execution::memory_pool::MemoryReservation;
use natptr::{Budget, Reclaimer};
use parking_lot::{Mutex, MutexGuard};

use crate::book::{Book, Order};
use crate::charges::saturate;

/// How often a refused request is repeated, while other threads keep allocating memory that they
/// had declared earlier. See `Account::persist`.
const RETRIES: usize = 8;
const HOLDERS_IN_ERRORS: usize = 3;

#[derive(Debug)]
pub(crate) struct Account {
    budget: Budget,
    book: Arc<Mutex<Book>>,
    /// Memory that is declared first and allocated later is charged twice, as a reservation and as
    /// heap, until the next settlement. This reclaimer releases the reservation before a budget
    /// refuses anyone because of the double charge.
    _reclaimer: Reclaimer,
}

impl Account {
    pub(crate) fn new(budget: Budget) -> Self {
        let book = Arc::new(Mutex::new(Book::new(budget.clone())));
        let shared = Arc::clone(&book);
        let reclaimer = budget.add_reclaimer(move |_| {
            // No thread asks a budget for bytes while it holds this lock, so waiting is safe.
            let mut book = shared.lock();
            let before = book.released();
            book.release_excess();
            saturate(book.released() - before)
        });
        Self { budget, book, _reclaimer: reclaimer }
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(crate) fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock()
    }

    /// The query's budget and all above it.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = Budget> {
        successors(Some(self.budget.clone()), Budget::parent)
    }

    /// Brings the budget's charge to the larger of the heap and the declared bytes, as far as the
    /// limits allow. What does not fit stays in the book, and a later settlement reserves it.
    pub(crate) fn settle(&self) {
        while self.book().release_excess() > 0 {
            let room = self.tightest().map_or(i128::MAX, |(_, room)| room);
            let Some(order) = self.book().order_gap(room) else { return };
            if self.fill(order).is_err() {
                return;
            }
        }
    }

    pub(crate) fn try_grow(&self, reservation: &MemoryReservation, bytes: i128) -> Result<()> {
        let consumer = reservation.consumer();
        let refuse = |cause| self.exhausted(format!("{} cannot grow: {cause}", consumer.name()));
        if let Some(cause) = self.reason_to_spill(reservation, bytes) {
            return Err(refuse(cause));
        }
        let attempt = || {
            let order = self.book().order_growth(consumer, bytes);
            self.fill(order)
        };
        self.persist(attempt).map_err(|error| convert(error, refuse))
    }

    /// Fails while the query's budget, or one above it, is overdrawn or closed.
    pub(crate) fn check(&self) -> Result<()> {
        let stop = |cause| self.exhausted(format!("the query was stopped: {cause}"));
        self.persist(|| self.budget.check()).map_err(|error| convert(error, stop))
    }

    /// Why a consumer should be refused now, while it still has room to spill. `None` if it can
    /// grow.
    fn reason_to_spill(&self, reservation: &MemoryReservation, bytes: i128) -> Option<String> {
        let headroom = self.book().headroom(reservation, bytes).filter(|_| bytes > 0)?;
        self.book().release_excess();
        let (budget, room) = self.tightest()?;
        (bytes + headroom > room).then(|| {
            format!(
                "it asks for {bytes} bytes and must leave {headroom} for spilling, \
                 but budget {:?} has {} left",
                budget.path(),
                room.max(0),
            )
        })
    }

    /// The budget with the least room under its limit, and that room.
    fn tightest(&self) -> Option<(Budget, i128)> {
        let rooms = self.lineage().filter_map(|budget| {
            let room = i128::from(budget.limit()?) - i128::from(budget.used_bytes());
            Some((budget, room))
        });
        rooms.min_by_key(|&(_, room)| room)
    }

    fn fill(&self, mut order: Order) -> natptr::Result<()> {
        let outcome = order.fill();
        self.book().close(order, outcome.is_ok());
        outcome
    }

    /// Runs `attempt`, and repeats it after a refusal that may be due to bytes that were charged
    /// twice. The sign of that is that reserved bytes were released meanwhile. The reclaimer alone
    /// cannot prevent such a refusal, because other threads go on allocating after it has run.
    fn persist(&self, attempt: impl Fn() -> natptr::Result<()>) -> natptr::Result<()> {
        for _ in 0..RETRIES {
            let before = self.book().released();
            let Err(error) = attempt() else { return Ok(()) };
            let mut book = self.book();
            book.release_excess();
            if book.released() == before {
                return Err(error);
            }
        }
        attempt()
    }

    fn exhausted(&self, cause: String) -> DataFusionError {
        let book = self.book();
        let holders = book.holders().into_iter().take(HOLDERS_IN_ERRORS);
        let holders: String = holders.map(|(name, bytes)| format!(", {bytes} by {name}")).collect();
        DataFusionError::ResourcesExhausted(format!(
            "{cause}\ndeclared in {:?}: {} bytes{holders}",
            self.budget.path(),
            book.declared(),
        ))
    }
}

/// Only a lack of memory becomes `ResourcesExhausted`, since spilling helps with nothing else.
fn convert(
    error: natptr::Error,
    exhausted: impl FnOnce(String) -> DataFusionError,
) -> DataFusionError {
    match error.refusal() {
        Some(_) => exhausted(error.to_string()),
        None => DataFusionError::External(error.into()),
    }
}
