//! Sampled stacks of allocations and reservations. A sampled charge never uses credit. It goes
//! through the ledger, and is booked under a holder whose origin includes the stack.

use super::request::Request;
use crate::budget::ledger::receipt::Sample;
use crate::budget::sampling::{Countdown, interval, weight};
use crate::os::stack::{MAX_FRAMES, return_addresses};

thread_local! {
    static COUNTDOWN: Countdown = const { Countdown::new() };
}

/// Counts a request's bytes, and says whether [`take_due`] has a sample for it.
#[inline]
pub(crate) fn is_due(request: &Request<'_>) -> bool {
    #[inline(never)]
    fn count_down(bytes: u64) -> bool {
        COUNTDOWN.with(|countdown| countdown.count(bytes))
    }
    request.site.is_some() && interval().is_some() && count_down(request.bytes)
}

/// The caller's stack, if a sample is due.
pub(crate) fn take_due(request: &Request<'_>) -> Option<Sample> {
    request.site?;
    let interval = COUNTDOWN.with(Countdown::take_due)?;
    let weight = (16.0 * weight(request.bytes, interval)).round() as u32;
    Some(Sample { addresses: return_addresses(&mut [0; MAX_FRAMES]).into(), weight })
}

/// Does both [`is_due`] and [`take_due`], for a request that does not try the thread's credit.
#[inline]
pub(crate) fn count_and_take(request: &Request<'_>) -> Option<Sample> {
    if is_due(request) { take_due(request) } else { None }
}
