//! The safe GPU layer against a mock driver, which can fail any call and pause any copy.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod bad_input;
mod cache;
mod faults;
mod memory;
mod mock;
mod monitoring;
#[path = "../support/process.rs"]
mod process;
