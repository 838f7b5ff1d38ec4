//! Work that is described once and launched many times.

mod capture;
pub(super) mod nodes;
mod semaphore;
