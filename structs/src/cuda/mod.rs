//! CUDA: a safe layer for memory, streams and kernels, and the whole driver API and runtime API
//! under their C names.
//!
//! The safe layer starts at [`Device`], [`Stream`] and [`DevicePointer`]. Each of its types has an
//! `as_raw` that the C functions take.

mod access_policy;
mod allocate;
mod allocation;
mod cache;
mod device;
mod device_pointer;
mod event;
mod graph;
mod in_flight;
mod kernel;
mod library;
mod ordering;
mod queue;
mod semaphore;
mod stream;

pub use self::cache::{cache_limit, empty_cache, set_cache_limit};
pub use self::device::{Device, EnteredDevice};
pub use self::device_pointer::DevicePointer;
pub use self::event::Event;
pub use self::graph::{Graph, GraphExec, GraphNode};
pub use self::kernel::{Arg, Kernel, LaunchConfig};
pub use self::library::{Image, Library};
#[cfg(feature = "npp")]
pub(crate) use self::stream::Operand;
pub use self::stream::Stream;
pub use crate::adapted::cudaGetDeviceProperties;
pub use crate::generated::cuda::*;
pub use crate::loader::{LIBCUDA, LIBCUDART};
