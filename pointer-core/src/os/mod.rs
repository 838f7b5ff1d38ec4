//! Every system call of the runtime, and the parsers for what Linux answers.

pub(crate) mod cgroup;
pub(crate) mod clock;
pub(crate) mod heap;
pub(crate) mod own_call;
pub(crate) mod pages;
pub(crate) mod process;
pub(crate) mod stack;
mod statm;
mod symbol;
pub(crate) mod trim;
