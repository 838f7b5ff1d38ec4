//! nvJPEG under its C names, and allocators that put its memory under budgets.

mod allocators;
mod status;
#[rustfmt::skip]
mod sys;

pub use self::allocators::{
    device_allocator, device_allocator_v2, pinned_allocator, pinned_allocator_v2,
};
pub use self::sys::*;
