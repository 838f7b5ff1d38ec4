//! The runtime of natptr: JavaCPP's `Pointer` with scopes, budgets and C bindings.
//!
//! Use it through the `natptr` crate, which re-exports all of it.

#[cfg(not(all(
    any(target_os = "linux", target_os = "macos", windows),
    target_pointer_width = "64"
)))]
compile_error!("natptr supports 64-bit Linux, macOS and Windows");

mod base;
mod block;
mod budget;
#[doc(hidden)]
pub mod extend;
pub mod ffi;
pub mod heap;
pub mod indexer;
mod os;
mod pointer;
mod scope;

#[doc(no_inline)]
pub use bytemuck;

pub use crate::base::deferred::{deallocate_references, interrupt_deallocator_thread};
pub use crate::base::element::{Address, Bool, Boolean, CLong, Element, Void};
pub use crate::base::error::{Error, ErrorKind, Result};
pub use crate::base::faults::{fault_count, take_faults};
pub use crate::base::offset::Offset;
pub use crate::base::refusal::{LimitSource, MemoryKind, Pressure, Refusal, TopHolder};
pub use crate::base::size::{format_bytes, parse_bytes, parse_size};
pub use crate::block::deallocator::{
    CustomDeallocator, Deallocator, DeallocatorKind, NativeDeallocator,
};
pub use crate::budget::admission::physical::limit::{max_physical_bytes, set_max_physical_bytes};
pub use crate::budget::admission::physical::quota::physical_bytes_inaccurate;
pub use crate::budget::admission::reclaimers::{max_retries, set_max_retries};
pub use crate::budget::entered::{EnteredBudget, in_current_budget};
pub use crate::budget::ledger::settings::check_settings;
pub use crate::budget::ledger::switches::{set_track_call_sites, tracks_call_sites};
#[cfg(feature = "stacks")]
pub use crate::budget::sampling::{set_stack_sampling, stack_sampling};
pub use crate::budget::{
    Budget, Reclaimer, Reservation, Reserve, Usage, max_bytes, set_max_bytes, total_bytes,
    total_count,
};
pub use crate::ffi::function::FunctionPointer;
pub use crate::os::process::{available_physical_bytes, physical_bytes, total_physical_bytes};
pub use crate::os::trim::trim_memory;
pub use crate::pointer::foreign::free_foreign;
pub use crate::pointer::guard::{OwnedReadGuard, OwnedWriteGuard, ReadGuard, WriteGuard};
pub use crate::pointer::mem::{
    calloc, free, malloc, memchr, memcmp, memcpy, memmove, memset, realloc,
};
pub use crate::pointer::shared::SharedGuard;
pub use crate::pointer::strings::{ByteCursor, Charset, CodeUnit, StringEntry};
pub use crate::pointer::{
    BoolPointer, BooleanPointer, BytePointer, CLongPointer, CharPointer, DoublePointer,
    FloatPointer, IntPointer, LongPointer, Pointer, PointerPointer, PointerType, ReferenceCounter,
    ShortPointer, SizeTPointer,
};
pub use crate::scope::{PointerClass, PointerScope, ScopeHandle};

/// For the macros' output. Not part of the API.
#[doc(hidden)]
pub mod __internal {
    pub use bytemuck::{Pod, Zeroable};
    pub use pointer_macros::{c_library, c_struct};

    pub use crate::base::element::assert_element;
    #[cfg(loom)]
    pub use crate::block::modelled;
    pub use crate::ffi::argument::{
        IntoValue, Mutable, Place, by_value, load, prepare_const, prepare_function, prepare_mut,
        prepare_optional_function, prepare_table, store,
    };
    pub use crate::ffi::layout::{AlignedAs, check_no_padding, layout_of_element};
    pub use crate::ffi::library::Symbol;
    pub use crate::ffi::macros::name_of;
    pub use crate::ffi::prepared::Prepared;
    pub use crate::ffi::value::{Aggregate, returned_struct, returned_text};
    pub use crate::ffi::variadic::{Promoted, prepare_rest};
    #[cfg(charges_malloc)]
    pub use crate::heap::malloc::functions as charged;
    pub use crate::pointer::SealedPointerType;
    pub use crate::pointer::fields::{
        field_offset, get_field, get_member, get_target, get_value, set_array, set_field,
        set_member, set_target, set_value,
    };
    pub use crate::pointer::members::{
        element_at, get_bits, length, set_bits, with_defaults, with_length, write_default,
    };
    pub use crate::pointer::view::{BitField, describe};
}
