//! What natptr's other crates build on. It is not part of the API, and may change in any release.
//!
//! A *block* is one allocation, with the record that all its pointers share.
//!
//! | To | Use |
//! |---|---|
//! | make a pointer of memory that a driver gave | [`bytes_of`], [`adopt_charged`] and a [`Disposer`] |
//! | keep freed spans for reuse, still under the root's limit | [`cache`] |
//! | keep a block alive while a device uses it | [`BlockBorrow`] |
//! | share a block with another runtime | [`Lease`] and [`Watch`] |
//! | define a pointer type | [`SealedPointerType`] and [`describe`] |
//! | let C functions take a type | [`PreparePointer`] or [`PrepareTable`], whose result is [`Prepared`] |
//! | read and write an out-parameter | [`load`] and [`store`] |
//! | own and pass C++ objects | [`objects`] |
//! | free off the calling thread | [`defer`] |
//! | start a thread that never ends | [`thread_named`] |
//! | record a failure that has no caller | [`report`] |
//! | report on budgets, and govern them | [`service`] |

pub mod service;

/// For objects whose size only the library knows.
pub mod objects {
    pub use crate::block::light_anchors::CallAnchor;
    pub use crate::budget::meter::Fallible;
    pub use crate::pointer::objects::*;
}

pub use crate::base::deferred::defer;
pub use crate::base::faults::{contain, report};
pub use crate::base::threads::thread_named;
pub use crate::block::deallocator::{Disposer, Route};
pub use crate::block::state::Access;
pub use crate::budget::cache;
pub use crate::ffi::argument::sealed::{MutPtr as PreparePointer, PtrPtr as PrepareTable};
pub use crate::ffi::argument::{Mutable, Place, load, store};
pub use crate::ffi::prepared::Prepared;
pub use crate::pointer::SealedPointerType;
pub use crate::pointer::allocate::bytes_of;
pub use crate::pointer::block_borrow::BlockBorrow;
pub use crate::pointer::foreign::adopt_charged;
pub use crate::pointer::lease::{Lease, Watch};
pub use crate::pointer::view::describe;
