//! The safe GPU layer against a mock driver, which can fail any call and pause any copy.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod bad_input;
mod cache;
mod faults;
#[allow(dead_code)]
#[path = "../faults/support.rs"]
mod isolated;
mod memory;
mod mock;
mod monitoring;
