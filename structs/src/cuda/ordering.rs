//! Keeps the streams that use one device allocation in order.

use std::sync::Arc;

use pointer_core::Result;

use super::queue::Queue;

/// From this many streams on, idle ones are forgotten before another is added.
const PRUNE_FROM: usize = 8;

/// The stream that wrote last, and those that have read since.
#[derive(Default)]
pub(super) struct Users(Vec<User>);

struct User {
    queue: Arc<Queue>,
    wrote: bool,
}

impl Users {
    /// Whether all unfinished work on the memory is on `queue`.
    #[inline]
    pub(super) fn is_only(&self, queue: &Arc<Queue>) -> bool {
        self.0.iter().all(|user| Arc::ptr_eq(&user.queue, queue))
    }

    /// Orders `queue`'s next work after all work that it conflicts with, and notes it as a user.
    #[inline]
    pub(super) fn claim(&mut self, queue: &Arc<Queue>, writes: bool) -> Result<()> {
        match self.0.as_mut_slice() {
            [only] if Arc::ptr_eq(&only.queue, queue) => {
                only.wrote |= writes;
                Ok(())
            }
            _ => self.claim_among_others(queue, writes),
        }
    }

    fn claim_among_others(&mut self, queue: &Arc<Queue>, writes: bool) -> Result<()> {
        let is_own = |user: &User| Arc::ptr_eq(&user.queue, queue);
        // A stream that is listed is the writer, or has waited for it.
        if !writes && self.0.iter().any(is_own) {
            return Ok(());
        }
        let mut conflicts = self.0.iter().filter(|user| (writes || user.wrote) && !is_own(user));
        conflicts.try_for_each(|user| queue.follow(&user.queue))?;
        if writes {
            self.0.clear();
        } else if self.0.len() >= PRUNE_FROM {
            self.0.retain(|user| !user.queue.is_idle().unwrap_or(false));
        }
        self.0.push(User { queue: Arc::clone(queue), wrote: writes });
        Ok(())
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.0.iter().map(|user| &user.queue)
    }
}
