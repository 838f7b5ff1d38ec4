//! What the runtime promises beyond what can be compared with JavaCPP.

#![allow(unsafe_code)]

mod allocation;
mod deferred;
mod footprint;
mod hot;
#[path = "../support/process.rs"]
mod process;
mod release;
#[allow(dead_code, reason = "shared with the fault tests")]
#[path = "../faults/support.rs"]
mod support;
