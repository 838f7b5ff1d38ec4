//! NPP's statuses as errors and warnings.

use pointer_core::Result;
use pointer_core::ffi::Status;

use super::files::NPP;
use super::sys::{
    EARLIER_NUMBERS, NPP_MEMORY_ALLOCATION_ERR, NPP_NO_MEMORY_ERROR, NppStatus, RENUMBERED_IN,
};
use crate::loader::status::failure;

/// The constant that the loaded library means by `status`.
#[cold]
fn renumbered(status: NppStatus) -> NppStatus {
    let moved = EARLIER_NUMBERS.iter().find(|(earlier, _)| *earlier == status.0);
    let applies = |_: &_| NPP.version().is_ok_and(|loaded| loaded < RENUMBERED_IN);
    moved.filter(applies).map_or(status, |(_, now)| *now)
}

/// A positive status is a warning: the call succeeds and returns it.
impl Status for NppStatus {
    type Success = Self;

    #[inline]
    fn check(self, function: &'static str) -> Result<Self> {
        if self.0 >= 0 {
            return Ok(self);
        }
        let status = renumbered(self);
        let no_memory = [NPP_NO_MEMORY_ERROR, NPP_MEMORY_ALLOCATION_ERR].contains(&status);
        Err(failure(function, status.0.into(), status.name(), None, no_memory))
    }
}
