//! Loading device code, and running it.

pub(super) mod kernel;
pub(super) mod library;
