//! Each fault gives an error or is survived, and the totals are right afterwards.

#![allow(unsafe_code)]

mod allocator;
mod chains;
mod forgetting;
mod fork;
mod no_proc;
#[path = "../support/process.rs"]
mod process;
mod support;
mod threads;
mod user_code;
