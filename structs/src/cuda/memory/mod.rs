//! The stream-ordered allocator for device and pinned memory. Each line uses only later ones.
//!
//! ```text
//! device_pointer, operand   the pointer, and memory as a piece of work uses it
//! allocation, arena         one live block; the blocks of a graph
//! lane                      what one stream allocates from and frees into
//! trimmer, pools            the thread that gives idle memory back; every pool, and their settings
//! search, growth, release   finding free memory; getting more; giving it back
//! pool                      all free memory of one kind on one device
//! free_list, layout         one stream's part of that; what the driver has handed out
//! ranges, bins              splitting and joining; best fit
//! driver, span              the driver's calls; a stretch of free bytes
//! ```

pub(super) mod allocation;
pub(super) mod arena;
mod bins;
pub(super) mod device_pointer;
pub(super) mod driver;
mod free_list;
mod growth;
pub(super) mod lane;
mod layout;
pub(super) mod operand;
mod pool;
pub(super) mod pools;
mod ranges;
mod release;
mod search;
pub(super) mod span;
mod trimmer;
