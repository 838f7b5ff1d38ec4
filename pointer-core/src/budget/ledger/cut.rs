//! Lets a snapshot read all holders as of one instant, while other threads go on charging.
//!
//! Each holder has two sets of figures: the ordinary ones and the *late* ones. A snapshot makes a
//! *cut*, in three steps:
//!
//! 1. It sends all new changes to the late figures, and waits for the threads that are still
//!    changing ordinary ones.
//! 2. It reads the ordinary figures, which now stand still.
//! 3. It sends new changes to the ordinary figures again, waits for the threads that are still
//!    changing late ones, and adds the late figures to the ordinary ones.
//!
//! So the snapshot waits for threads that are in the middle of a change, but no charge or refund
//! waits for the snapshot.

use std::sync::Arc;

use super::gate::Headcount;
use super::receipt::Tally;
use super::tree::Holder;
use crate::base::counter::Counter;
use crate::base::list::List;
use crate::base::sync::{Mutex, MutexGuard, lock, process_wide};

process_wide! {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    static IS_CUT: Counter = Counter::new(0);
    static WRITING: Headcount = Headcount::new();
    static WRITING_LATE: Headcount = Headcount::new();
    /// The holders that have late figures. The list also keeps such a holder alive, so the snapshot
    /// can still read one whose last charge was refunded during the cut.
    static CHANGED_LATE: List<Arc<Holder>> = List::new();
}

/// Adds bytes and a tally to each of these holders. A snapshot sees all the changes or none.
pub(super) fn record(changes: &[(&Arc<Holder>, u64, Tally)]) {
    let (_writing, is_late) = loop {
        if let Some(presence) = WRITING.join_if(|| IS_CUT.get() == 0) {
            break (presence, false);
        } else if let Some(presence) = WRITING_LATE.join_if(|| IS_CUT.get() != 0) {
            break (presence, true);
        }
    };
    for &(holder, bytes, tally) in changes {
        if is_late && holder.has_late_figures.update(|has| (has == 0).then_some(1)).is_some() {
            CHANGED_LATE.push(Arc::clone(holder));
        }
        let figures = if is_late { &holder.late_figures } else { &holder.figures };
        for (figure, change) in figures.iter().zip([bytes, tally.count, tally.births]) {
            if change != 0 {
                figure.add(change);
            }
        }
    }
}

/// The right to make a cut, which one thread has at a time. A `fork` takes the turn too, so that
/// the child never inherits a cut that is under way.
pub(crate) struct Turn(#[expect(dead_code, reason = "held for its lock")] MutexGuard<'static, ()>);

impl Turn {
    pub(crate) fn wait() -> Self {
        Self(lock!(ONE_AT_A_TIME))
    }

    /// Starts a cut. The instant that the cut shows lies within this call.
    pub(crate) fn cut(self) -> Cut {
        IS_CUT.set(1);
        WRITING.wait_for_all();
        Cut { _turn: self }
    }
}

/// A cut that is under way. Dropping it ends the cut.
pub(crate) struct Cut {
    _turn: Turn,
}

impl Cut {
    /// The bytes and the tally that `holder` had at the cut's instant.
    pub(crate) fn read(&self, holder: &Holder) -> (u64, Tally) {
        let [bytes, count, births] = holder.figures.each_ref().map(Counter::get);
        (bytes, Tally { count, births })
    }
}

impl Drop for Cut {
    fn drop(&mut self) {
        IS_CUT.set(0);
        WRITING_LATE.wait_for_all();
        CHANGED_LATE.drain(|holder| {
            for (figure, late) in holder.figures.iter().zip(&holder.late_figures) {
                figure.add(late.get());
                late.set(0);
            }
            holder.has_late_figures.set(0);
        });
    }
}

impl Holder {
    /// The holder's bytes now, without the charges and refunds in loans that are not settled yet.
    /// Only a [`Cut`] gives an exact figure.
    pub(crate) fn recent_bytes(&self) -> u64 {
        (self.figures[0].get().wrapping_add(self.late_figures[0].get()) as i64).max(0) as u64
    }
}
