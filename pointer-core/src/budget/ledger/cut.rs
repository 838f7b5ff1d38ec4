//! Holds the figures of all holders still, for a snapshot, while the threads go on charging.
//!
//! Between the start and the end of a *cut*, a change goes to its holder's late figures. The
//! snapshot reads the ordinary ones at leisure, and then adds the late ones to them. So the
//! snapshot waits for threads that are in the middle of a change, and no thread waits for it.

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
    /// It also keeps alive the holders that the snapshot has yet to read.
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

/// The right to make a cut. A `fork` takes it too, so that it never copies one.
pub(crate) struct Turn(#[expect(dead_code, reason = "held for its lock")] MutexGuard<'static, ()>);

impl Turn {
    pub(crate) fn wait() -> Self {
        Self(lock!(ONE_AT_A_TIME))
    }

    /// Starts a cut. Its instant lies within this call.
    pub(crate) fn cut(self) -> Cut {
        IS_CUT.set(1);
        WRITING.wait_for_all();
        Cut { _turn: self }
    }
}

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
    /// The bytes now, without what threads keep with their credit. Only a [`Cut`] is exact.
    pub(crate) fn recent_bytes(&self) -> u64 {
        (self.figures[0].get().wrapping_add(self.late_figures[0].get()) as i64).max(0) as u64
    }
}
