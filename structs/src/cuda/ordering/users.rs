//! Keeps the streams that use one device allocation in order.

use std::sync::Arc;
use std::time::Duration;

use pointer_core::{Error, Result};
use smallvec::SmallVec;

use super::marker::{Marker, poll_for};
use super::queue::{End, Epoch, Queue};
use crate::checks::invalid;

/// Once a block has this many users, the finished ones are forgotten each time the number of users
/// reaches a power of two.
const PRUNE_FROM: usize = 8;

/// All that a queue was given up to an epoch.
#[derive(Clone)]
pub(in crate::cuda) struct Work {
    pub(in crate::cuda) queue: Arc<Queue>,
    pub(in crate::cuda) epoch: Epoch,
}

impl Work {
    #[inline]
    pub(in crate::cuda) fn is_known_done(&self) -> bool {
        self.queue.done() >= self.epoch
    }

    /// Waits on the host. Returns false if the stream is being captured, so that there is no way to
    /// tell whether the work is over.
    pub(in crate::cuda) fn wait(&self) -> bool {
        poll_for(Duration::MAX, || !self.is_running());
        self.is_known_done()
    }

    /// Adds this to `newest`, which has one entry for each queue.
    pub(in crate::cuda) fn merge_into(&self, newest: &mut Vec<Self>) {
        match newest.iter_mut().find(|known| Arc::ptr_eq(&known.queue, &self.queue)) {
            Some(known) => known.epoch = known.epoch.max(self.epoch),
            None => newest.push(self.clone()),
        }
    }

    /// Whether the work is known to be still running. The answer is false while a capture hides the
    /// work. If no event follows the work yet, this call records one.
    pub(in crate::cuda) fn is_running(&self) -> bool {
        self.queue.has_passed(self.epoch) == Some(false)
    }

    /// Makes the later work of `follower` wait for this work.
    pub(in crate::cuda) fn precede(&self, follower: &Queue) -> Result<()> {
        self.end()?.map_or(Ok(()), |marker| follower.wait(&marker))
    }

    fn end(&self) -> Result<Option<Arc<Marker>>> {
        match self.queue.end_of(self.epoch)? {
            End::Passed => Ok(None),
            End::At(marker) => Ok(Some(marker)),
            End::Unknown => Err(hidden_by_capture()),
        }
    }
}

#[cold]
pub(in crate::cuda) fn hidden_by_capture() -> Error {
    invalid(
        "a stream that used this memory is being captured; \
         call Stream::synchronize on that stream before its capture begins",
    )
}

/// How much of a stream's work counts as using a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cuda) enum Extent {
    /// Only the work that natptr has just queued.
    ThisCall,
    /// Also what C functions give the stream later.
    OpenEnded,
}

/// The stream that wrote last, and those that have read since.
#[derive(Default)]
pub(in crate::cuda) struct Users(SmallVec<[User; 1]>);

struct User {
    /// The stream's work up to the last use of the block that natptr saw.
    seen: Work,
    wrote: bool,
    /// C functions may have used the block on this stream after `seen`. See [`Extent`].
    is_open_ended: bool,
}

impl User {
    #[inline]
    fn is(&self, queue: &Queue) -> bool {
        std::ptr::eq(&*self.seen.queue, queue)
    }

    /// An epoch that covers every use of the block on this stream, even those that natptr did not
    /// see.
    #[inline]
    fn last_epoch(&self) -> Epoch {
        let Work { queue, epoch } = &self.seen;
        if self.is_open_ended && queue.is_exposed() { queue.now() } else { *epoch }
    }

    /// The work that a conflicting use has to wait for. That is normally everything up to
    /// `last_epoch`. No event can be recorded on a stream that is being captured, so for such a
    /// stream it is only the work that natptr saw.
    fn in_the_way(&self) -> Result<Work> {
        let epoch = self.last_epoch();
        let is_hidden = epoch > self.seen.epoch.min(self.seen.queue.done())
            && self.seen.queue.is_captured_by_others()?;
        Ok(Work { epoch: if is_hidden { self.seen.epoch } else { epoch }, ..self.seen.clone() })
    }
}

impl Users {
    /// The users of a new block, in which `queue` may have work up to `epoch`.
    #[inline]
    pub(in crate::cuda) fn starting_with(queue: &Arc<Queue>, epoch: Epoch) -> Self {
        let seen = Work { queue: Arc::clone(queue), epoch };
        Self(SmallVec::from_buf([User { seen, wrote: true, is_open_ended: true }]))
    }

    /// The last epoch in which `home` may have used the block. `None` if any other stream is among
    /// the users.
    #[inline(always)]
    pub(in crate::cuda) fn only_on(&self, home: Option<&Queue>) -> Option<Epoch> {
        match (&self.0[..], home) {
            ([], None) => Some(0),
            ([user], Some(home)) if user.is(home) => {
                Some(if home.is_exposed() { home.now() } else { user.seen.epoch })
            }
            _ => None,
        }
    }

    /// Resets the users for a new block on the same stream. [`only_on`](Self::only_on) must have
    /// accepted them.
    #[inline(always)]
    pub(in crate::cuda) fn restart(&mut self, epoch: Epoch) {
        if let Some(user) = self.0.first_mut() {
            (user.seen.epoch, user.wrote, user.is_open_ended) = (epoch, true, true);
        }
    }

    /// The work of other streams that a use on `queue` conflicts with.
    pub(in crate::cuda) fn conflicts(&self, queue: &Queue, writes: bool) -> Result<Vec<Work>> {
        let others = self.0.iter().filter(|user| (writes || user.wrote) && !user.is(queue));
        others.map(User::in_the_way).collect()
    }

    /// Orders `queue`'s next work after all work that it conflicts with.
    #[inline]
    pub(in crate::cuda) fn precede(&self, queue: &Queue, writes: bool) -> Result<()> {
        // A stream that is among the users either is the writer or has waited for the writer. So it
        // can read at once, and it can write at once if it is the only user.
        if (!writes || self.0.len() == 1) && self.0.iter().any(|user| user.is(queue)) {
            return Ok(());
        }
        self.conflicts(queue, writes)?.iter().try_for_each(|work| work.precede(queue))
    }

    /// Notes the work that `queue` was given after [`precede`](Self::precede).
    #[inline]
    pub(in crate::cuda) fn note(&mut self, queue: &Arc<Queue>, writes: bool, extent: Extent) {
        let is_open_ended = extent == Extent::OpenEnded;
        if writes && self.0.iter().any(|user| !user.is(queue)) {
            self.0.retain(|user| user.is(queue));
        }
        if let Some(user) = self.0.iter_mut().find(|user| user.is(queue)) {
            user.seen.epoch = queue.now();
            user.wrote |= writes;
            user.is_open_ended |= is_open_ended;
            return;
        }
        if self.0.len() >= PRUNE_FROM && self.0.len().is_power_of_two() {
            self.forget_finished();
        }
        let seen = Work { queue: Arc::clone(queue), epoch: queue.now() };
        self.0.push(User { seen, wrote: writes, is_open_ended });
    }

    #[cold]
    fn forget_finished(&mut self) {
        self.0.retain(|user| {
            if user.is_open_ended && user.seen.queue.is_exposed() && user.seen.queue.has_handle() {
                return true;
            }
            // The stream can get no more unseen work, so the use is given a fixed last epoch. An
            // open-ended use could never be found finished.
            (user.seen.epoch, user.is_open_ended) = (user.last_epoch(), false);
            user.seen.queue.has_passed(user.seen.epoch) != Some(true)
        });
    }

    /// The last epoch in which `home` may have used the block, and the unfinished work of the other
    /// streams.
    #[inline]
    pub(in crate::cuda) fn unfinished(&self, home: Option<&Queue>) -> (Epoch, Vec<Work>) {
        let mut own = home.filter(|home| home.is_exposed()).map_or(0, Queue::now);
        let mut others = Vec::new();
        for user in &self.0 {
            let epoch = user.last_epoch();
            if home.is_some_and(|home| user.is(home)) {
                own = own.max(epoch);
            } else if user.seen.queue.done() < epoch {
                others.push(Work { epoch, ..user.seen.clone() });
            }
        }
        (own, others)
    }
}
