//! The safe GPU layer against a mock driver, which can fail any call and pause any copy.

#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod bad_input;
mod c_allocations;
mod captures;
mod devices;
mod faults;
mod graphs;
mod limits;
mod memory;
mod mock;
mod monitoring;
mod ordering;
mod pool;
#[path = "../support/process.rs"]
mod process;
mod tenants;
