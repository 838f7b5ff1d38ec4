//! What every other part of the runtime builds on. Nothing here knows of budgets or pointers.

pub(crate) mod ambient;
pub(crate) mod counter;
pub(crate) mod deferred;
pub(crate) mod element;
pub(crate) mod error;
pub(crate) mod events;
pub(crate) mod faults;
pub(crate) mod fork;
pub(crate) mod offset;
pub(crate) mod refusal;
pub(crate) mod roster;
pub(crate) mod size;
pub(crate) mod spin_lock;
pub(crate) mod sync;
pub(crate) mod table;
pub(crate) mod threads;
pub(crate) mod timer;
