//! Knowing which work is over, and making one stream wait for another.
//!
//! - A *queue* wraps the driver's stream, and numbers the stream's work in *epochs*.
//! - A *marker* wraps the driver's event.
//! - A `Work` is everything that one queue was given up to an epoch.
//! - The *users* of a device allocation are the streams that have worked on it. A *flight* tracks
//!   the same for a host allocation. Two uses *conflict* if either of them writes.
//! - A queue is *exposed* once code outside natptr may have its handle. That code can queue work
//!   that natptr does not see, or begin a capture.

pub(super) mod in_flight;
pub(super) mod marker;
pub(super) mod queue;
pub(super) mod users;
