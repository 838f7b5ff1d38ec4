//! Each fault gives an error or is survived, and the totals are right afterwards.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod allocator;
mod chains;
mod forgetting;
#[cfg(unix)]
mod fork;
#[cfg(target_os = "linux")]
mod no_proc;
#[path = "../support/process.rs"]
mod process;
mod support;
mod threads;
mod user_code;
