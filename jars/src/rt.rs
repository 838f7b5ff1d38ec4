//! What generated bindings are written in. It is not part of the API, and may change in any release.

#![allow(unsafe_code)]

pub use std::iter::Iterator;
pub use std::marker::{Send, Sync};
pub use std::ops::Fn;
pub use std::option::Option::{self, None, Some};
pub use std::result::Result::Ok;
pub use std::string::String;
pub use std::vec::Vec;

pub use pointer_core::extend::SealedPointerType as Sealed;
pub use pointer_core::indexer::{Indexer, Kind as IndexerKind};
pub use pointer_core::*;

pub use crate::arrays::{Axes, Depth, Grid};
pub use crate::call::arguments::{Arg, Args, Value};
pub use crate::call::forms::*;
pub use crate::call::kinds::{Elements, Kind, Nullable, Primitive};
pub use crate::call::markers::*;
pub use crate::call::results::{MaybeText, New, This, Tied, Unsized};
pub use crate::call::tuples::Values;
pub use crate::class::{Class, Entry, Instance, Referent, pointer_of, wrap};
pub use crate::closures::callback;
use crate::ownership::link;
pub use crate::signature::{ClassInfo, Dispatch, Library, Reference};
pub use crate::{__class as class, __enumeration as enumeration};

/// The class `C` for a scope's filter.
pub fn class_of<C: Referent>() -> PointerClass {
    Pointer::<C::Element>::class().with_lineage(C::INFO.lineage)
}

/// Java's `null` for the parameter `P`.
pub fn null<'a, P: Parameter<Kind: Nullable>>() -> Value<'a, P> {
    P::Kind::null()
}

/// Java's `holder.field = target`, which presets write to keep `target` alive.
pub fn keep(holder: Reference<'_>, field: &'static str, target: Reference<'_>) {
    let address = holder.pointer().map_or(0, Pointer::address);
    link(
        holder.pointer(),
        (address, field, 0),
        target.pointer().into_iter().cloned().collect(),
        false,
    );
}

/// Java's `p.deallocator(d)`, for a `d` that calls `free`.
///
/// # Safety
/// As for `freed_by`.
#[track_caller]
pub unsafe fn free_with<C: Class>(object: &mut C, free: fn(C) -> Result<()>) -> Result<()> {
    // SAFETY: the caller promises what `freed_by` requires.
    *object = unsafe { std::mem::replace(object, C::null()).freed_by(free) }?;
    Ok(())
}

/// Copies the bytes of `from` to the memory that `to` points to.
pub fn copy_elements<T: Primitive>(from: &[T], to: &impl PointerType) -> Result<()> {
    // SAFETY: a primitive type has no padding.
    let bytes =
        unsafe { std::slice::from_raw_parts(from.as_ptr().cast::<u8>(), size_of_val(from)) };
    if bytes.is_empty() { Ok(()) } else { BytePointer::cast_from(to).put_slice(bytes).map(drop) }
}

/// The bytes from the position of `pointer` to its limit, or those of one element without a limit.
pub fn bytes_of(pointer: Reference<'_>) -> Result<BytePointer> {
    let (mut bytes, size): (BytePointer, _) =
        (pointer.again::<Pointer>().cast(), pointer.class().known_size()?);
    let (position, limit) = (bytes.position(), bytes.limit());
    let end = if limit == 0 { position.saturating_add(1) } else { limit };
    bytes.set_limit(end.saturating_mul(size)).set_position(position.saturating_mul(size));
    Ok(bytes)
}

/// Fails with `message` unless `condition` holds.
pub fn require(condition: bool, message: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::new(ErrorKind::InvalidArgument, message)) }
}
