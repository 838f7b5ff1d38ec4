//! CUDA: a safe layer for memory, streams and kernels, and the whole driver API and runtime API
//! under their C names.
//!
//! The safe layer starts at [`Device`], [`Stream`] and [`DevicePointer`]. Each of its types has an
//! `as_raw` that the C functions take.

// Each module uses only those to its left:
// trouble < c_allocations < sys < context < ordering < memory < stream < launch, graph, arguments

mod arguments;
mod c_allocations;
mod context;
pub(crate) mod files;
mod graph;
mod inline;
mod launch;
mod memory;
mod ordering;
mod properties;
mod status;
mod stream;
#[rustfmt::skip]
pub(crate) mod sys;
mod trouble;

pub use self::c_allocations::{charges_c_allocations, set_charge_c_allocations};
pub use self::context::device::{Device, EnteredDevice};
pub use self::files::{LIBCUDA, LIBCUDART};
pub use self::graph::nodes::{Graph, GraphExec, GraphNode};
pub use self::inline::*;
pub use self::launch::kernel::{Arg, Kernel, LaunchConfig};
pub use self::launch::library::{Image, Library};
pub use self::memory::device_pointer::DevicePointer;
#[cfg(feature = "npp")]
pub(crate) use self::memory::operand::Operand;
pub use self::memory::pools::empty_cache;
pub use self::properties::cudaGetDeviceProperties;
pub use self::stream::enqueue::Use;
pub use self::stream::event::Event;
pub use self::stream::handle::Stream;
pub use self::sys::*;
