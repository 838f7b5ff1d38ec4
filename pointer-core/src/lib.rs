//! The runtime of natptr: JavaCPP's `Pointer` with scopes, budgets and C bindings.
//!
//! Use it through the `natptr` crate, which re-exports all of it.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("natptr supports 64-bit Linux only");

mod ambient;
mod block;
mod budget;
mod deferred;
mod element;
mod error;
mod events;
mod faults;
pub mod ffi;
pub mod indexer;
mod macros;
mod offset;
mod os;
mod pointer;
mod refusal;
pub mod report;
mod scope;
mod settings;
mod size;
mod spin_lock;
mod strings;
mod sync;
mod task;
mod timer;

pub use bytemuck;

pub use crate::block::deallocator::{
    CustomDeallocator, Deallocator, DeallocatorKind, NativeDeallocator,
};
pub use crate::budget::entered::EnteredBudget;
pub use crate::budget::physical::{
    max_physical_bytes, physical_bytes_inaccurate, set_max_physical_bytes,
};
pub use crate::budget::pressure::{Pressure, Reclaimer, max_retries, set_max_retries};
pub use crate::budget::sites::{set_track_call_sites, tracks_call_sites};
#[cfg(feature = "stacks")]
pub use crate::budget::stacks::sampler::{set_stack_sampling, stack_sampling};
pub use crate::budget::{
    Budget, Reservation, Reserve, Usage, max_bytes, set_max_bytes, total_bytes, total_count,
};
pub use crate::deferred::{deallocate_references, interrupt_deallocator_thread};
pub use crate::element::{Address, Bool, Boolean, CLong, Element, Void};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::faults::{fault_count, take_faults};
pub use crate::ffi::function::FunctionPointer;
pub use crate::offset::Offset;
pub use crate::os::heap::trim_memory;
pub use crate::os::process::{available_physical_bytes, physical_bytes, total_physical_bytes};
pub use crate::pointer::guard::{OwnedReadGuard, OwnedWriteGuard, ReadGuard, WriteGuard};
pub use crate::pointer::mem::{
    calloc, free, malloc, memchr, memcmp, memcpy, memmove, memset, realloc,
};
pub use crate::pointer::{
    BoolPointer, BooleanPointer, BytePointer, CLongPointer, CharPointer, DoublePointer,
    FloatPointer, IntPointer, LongPointer, Pointer, PointerPointer, PointerType, ReferenceCounter,
    ShortPointer, SizeTPointer,
};
pub use crate::refusal::{LimitSource, MemoryKind, Refusal, TopHolder};
pub use crate::scope::{PointerClass, PointerScope, ScopeHandle};
pub use crate::settings::check_settings;
pub use crate::size::{format_bytes, parse_bytes, parse_size};
pub use crate::strings::{ByteCursor, Charset, CodeUnit, StringEntry};
pub use crate::task::{FutureExt, InBudget, InScope};

/// For the macros' output and for `pointer-structs`. Not part of the API.
#[doc(hidden)]
pub mod __internal {
    pub use bytemuck::{Pod, Zeroable};
    pub use pointer_macros::{c_library, c_struct};

    pub use crate::block::deallocator::{Disposer, Route};
    pub use crate::block::state::Access;
    pub use crate::budget::cache;
    pub use crate::deferred::defer;
    pub use crate::element::assert_element;
    pub use crate::faults::report;
    pub use crate::ffi::argument::{
        IntoValue, Loan, by_value, lend_const, lend_function, lend_mut, lend_table, load, store,
    };
    pub use crate::ffi::library::Symbol;
    pub use crate::ffi::value::{Aggregate, returned_struct, returned_text};
    pub use crate::macros::name_of;
    pub use crate::pointer::SealedPointerType;
    pub use crate::pointer::allocate::bytes_of;
    pub use crate::pointer::fields::{
        get_member, get_target, get_value, set_array, set_member, set_target, set_value,
    };
    pub use crate::pointer::foreign::adopt_charged;
    pub use crate::pointer::hold::Hold;
    pub use crate::pointer::view::describe;
    pub use crate::spin_lock::SpinLock;
}
