//! Calling a native method.
//!
//! Bindings describe a method by types, so that a program pays only for the methods that it calls:
//!
//! - A *marker* stands for the type of one Java parameter or result.
//! - A *kind* is how a parameter crosses: as a number, a pointer, a string or an array.
//! - A *value* is an argument with its Rust type erased. All markers of a kind share that type.

#![allow(unsafe_code)]

pub(crate) mod arguments;
mod budget;
pub(crate) mod forms;
pub(crate) mod kinds;
pub(crate) mod markers;
pub(crate) mod pointers;
pub(crate) mod results;
pub(crate) mod tuples;
