//! Every system call of the runtime, and the parsers for what Linux answers.

pub(crate) mod barrier;
pub(crate) mod cgroup;
pub(crate) mod clock;
pub(crate) mod code;
pub(crate) mod futex;
pub(crate) mod heap;
mod jemalloc;
#[cfg(feature = "stacks")]
pub(crate) mod modules;
pub(crate) mod own_call;
mod own_file;
pub(crate) mod pages;
pub(crate) mod process;
pub(crate) mod racy;
pub(crate) mod retained;
pub(crate) mod stack;
mod statm;
mod symbol;
pub(crate) mod trim;
pub(crate) mod written;
