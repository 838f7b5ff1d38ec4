//! Knowing which work is over, and making one stream wait for another.

pub(super) mod in_flight;
pub(super) mod marker;
pub(super) mod queue;
pub(super) mod users;
