//! Loading device code, and running it.
//!
//! An *image* is compiled device code: PTX, a cubin or a fatbin. Loading an image for a device
//! gives a *library*, whose entry points are *kernels*.

pub(super) mod kernel;
pub(super) mod library;
