//! Relief: what is tried between a shortage and a refusal. [`with_steps`] is the only loop that
//! repeats a charge after freeing something for it.

use std::sync::Arc;

use super::free_memory::{Patience, drain_for};
use super::physical::trimming;
use super::reclaimers::ReclaimerOrder;
use super::shortage::{Denial, Shortage};
use crate::base::deferred::deallocate_references;
use crate::os::trim::trim_others;

#[derive(Clone, Copy)]
pub(crate) enum Step {
    FinishDeferredFrees,
    /// Trims the allocators other than the C library's.
    TrimOthers,
    TrimGlibc,
    Drain(Patience),
    Reclaim,
}

/// All steps, those that disturb the program least first.
pub(crate) const ALL: &[Step] = &[
    Step::FinishDeferredFrees,
    Step::TrimOthers,
    Step::TrimGlibc,
    Step::Drain(Patience::Brief),
    Step::Reclaim,
    Step::Drain(Patience::Unlimited),
];
/// The steps for a caller that becomes a waiter if they fail, and so need not wait for a device.
pub(crate) const BRIEF: &[Step] = ALL.split_at(ALL.len() - 1).0;
pub(crate) const TRIMS: &[Step] = &[Step::TrimOthers, Step::TrimGlibc];

/// Other threads can keep taking the room that a drain makes, so the drains in a row are bounded.
const MOST_DRAINS: u32 = 16;

enum Effect {
    /// The step changed nothing.
    None,
    /// The step has done all that it can.
    Done,
    /// The step may do more, and what it freed may have left work for the earlier steps: a
    /// reclaimer's frees can be deferred, cached, or kept by the allocator.
    Progress,
}

/// Calls `attempt` until it succeeds or nothing more can be freed for it. It never waits for
/// memory that is still in use.
pub(crate) fn with_relief<T>(attempt: impl FnMut() -> Result<T, Denial>) -> Result<T, Denial> {
    with_steps(ALL, attempt)
}

pub(crate) fn with_steps<T>(
    steps: &[Step],
    mut attempt: impl FnMut() -> Result<T, Denial>,
) -> Result<T, Denial> {
    let (mut outcome, mut relief, mut next) = (attempt(), Relief::default(), 0);
    while let Err(Denial::Short(shortage)) = &outcome
        && !shortage.is_hopeless()
        && let Some(&step) = steps.get(next)
    {
        match relief.take(step, shortage) {
            Effect::None => next += 1,
            Effect::Done => (outcome, next) = (attempt(), next + 1),
            Effect::Progress => (outcome, next) = (attempt(), 0),
        }
    }
    outcome
}

/// What the steps have used up. Only drains and reclaimers make progress, and both run out, so the
/// loop ends.
#[derive(Default)]
struct Relief {
    /// The drains of each [`Patience`] since the last reclaimer.
    drains: [u32; 2],
    /// A charge that has come to fit one budget can still fail at another, so each has its order.
    orders: Vec<ReclaimerOrder>,
}

impl Relief {
    fn take(&mut self, step: Step, shortage: &Shortage) -> Effect {
        let is_physical = shortage.figures.physical;
        match step {
            Step::FinishDeferredFrees if shortage.has_pending => {
                deallocate_references();
                Effect::Done
            }
            Step::TrimOthers if is_physical && trim_others() => Effect::Done,
            Step::TrimGlibc if is_physical && trimming::trim_glibc(&shortage.figures) => {
                Effect::Done
            }
            Step::Drain(patience) if self.drains[patience as usize] < MOST_DRAINS => {
                self.drains[patience as usize] += 1;
                match drain_for(shortage, patience) {
                    Some(1..) => Effect::Progress,
                    // Another thread's drain may have made room. Under the physical limit that
                    // chance is not worth an attempt, which takes system calls there.
                    Some(0) if !is_physical => Effect::Done,
                    _ => Effect::None,
                }
            }
            Step::Reclaim if self.order_for(shortage).call_next(shortage.figures.pressure()) => {
                self.drains = [0; 2];
                Effect::Progress
            }
            _ => Effect::None,
        }
    }

    fn order_for(&mut self, shortage: &Shortage) -> &mut ReclaimerOrder {
        let known = self.orders.iter().position(|order| Arc::ptr_eq(&order.full, &shortage.node));
        let at = known.unwrap_or_else(|| {
            self.orders.push(ReclaimerOrder::new(shortage));
            self.orders.len() - 1
        });
        &mut self.orders[at]
    }
}
