//! The stream-ordered allocator for device and pinned memory.
//!
//! Each device has a *pool* of device memory and a pool of pinned memory. A pool gets *pieces* from
//! the driver, and carves a *span* from them for each block. A piece is either pages that are
//! mapped into a range of reserved addresses, or a *segment*: the result of one `cuMemAlloc` or
//! `cuMemHostAlloc`.
//!
//! Each stream has a *list* of the spans that it has freed. The stream can reuse those at once,
//! because its own work runs in order. Spans that belong to no stream are in the pool's *common
//! list*. A freed span that other streams may still use is *retired*: it is set aside until their
//! work is over.
//!
//! ```text
//!  ┌────────┐   grow   ┌───────────────┐   allocate   ┌────────────┐
//!  │ driver │ ───────▶ │ stream's list │ ───────────▶ │ live block │
//!  └────────┘          │               │ ◀─────────── │            │
//!      ▲               └───────────────┘     free     └────────────┘
//!      │    its work is over │  ▲    ▲                      │ free, after other
//!      │                     ▼  │    │                      ▼ streams used it
//!      │  release   ┌─────────────┐  │  their work is  ┌─────────┐
//!      └─────────── │ common list │  └──────────────── │ retired │
//!                   └─────────────┘        over        └─────────┘
//! ```
//!
//! The files use these terms too:
//!
//! - *Cached* bytes are those that the driver has handed out and no budget is charged for. They
//!   count against the root's limit alone. *Parking* a charge turns it into cached bytes, and
//!   *unparking* does the reverse.
//! - *Clean* bytes hold only zeros or one budget's own data, so that budget can have them without
//!   zeroing. A list files its spans on *shelves*, by the budget that used them last.
//! - A *drain* gives free memory back to the driver on demand. A *sweep* runs every two seconds,
//!   and gives back the *cold* bytes: those that nothing has used since the sweep before.
//! - A *lane* is a stream together with its list, which the stream has on *lease*.
//!
//! Each file imports only from its own line and from later ones:
//!
//! ```text
//! device_pointer, operand   the pointer, and memory as a piece of work uses it
//! allocation, arena         one live block; the blocks of a graph
//! lane                      what one stream allocates from and frees into
//! trimmer, pools            the thread that gives idle memory back; every pool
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
