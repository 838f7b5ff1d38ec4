//! The small functions that CUDA's headers define inline, and that no library exports.
//!
//! They work like the generated ones: a struct comes in as `&view` or as the plain struct, and goes
//! out as a new view. They need no GPU.

#![allow(non_snake_case, reason = "the names are C's")]

mod complex;
mod constructors;
mod halves;

use pointer_core::{Pointer, PointerType, Result};

pub use self::complex::*;
pub use self::constructors::*;
pub use self::halves::*;

#[track_caller]
fn view_of<View: PointerType>(value: View::Element) -> Result<View> {
    Pointer::from_slice(&[value]).map(View::from_pointer)
}
