//! What the runtime asks of the operating system.
//!
//! The files in this folder are the same on every platform. They build on the module `platform`,
//! which is `linux`, `macos` or `windows`. The `mod.rs` of each offers the same names, and `posix`
//! has the parts that Linux and macOS share. docs/platforms.md says what differs for a user.

pub(crate) mod barrier;
pub(crate) mod figures;
pub(crate) mod heap;
pub(crate) mod jemalloc;
pub(crate) mod own_call;
pub(crate) mod pages;
pub(crate) mod process;
pub(crate) mod racy;
pub(crate) mod stack;
pub(crate) mod trim;
pub(crate) mod written;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(not(all(target_os = "linux", feature = "overflow")))]
pub(crate) mod no_file_heap;
#[cfg(not(target_os = "linux"))]
pub(crate) mod parking;
#[cfg(unix)]
mod posix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(target_os = "macos")]
use self::macos as platform;
#[cfg(windows)]
use self::windows as platform;

#[cfg(target_os = "linux")]
pub use self::linux::allocators::glibc_figures;
#[cfg(all(target_os = "linux", feature = "overflow"))]
pub(crate) use self::linux::file_heap;
#[cfg(charges_malloc)]
pub(crate) use self::linux::{next_allocator, take_over::as_linked, vital_call::is_vital_call};
#[cfg(not(all(target_os = "linux", feature = "overflow")))]
pub(crate) use self::no_file_heap as file_heap;
pub(crate) use self::platform::{c_runtime, clock, futex, group, loader};
#[cfg(charges_malloc)]
pub(crate) use self::posix::mapping::page_size;
