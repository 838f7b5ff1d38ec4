//! How pointers cross to C++, and what comes back in them.

use std::any::TypeId;
use std::ptr::null_mut;

use pointer_core::extend::objects::{CallAnchor, anchor, is_bounded, part_of};
use pointer_core::extend::{Access, Prepared};
use pointer_core::{
    BytePointer, Error, ErrorKind, Pointer, PointerClass, PointerType, Result, Void,
};
use pointer_natives::{flags, how};

use super::kinds::{Crossing, Ended, Kind, Nullable, needs_mut};
use crate::class::{Referent, outside};
use crate::jni::object::Object;
use crate::jni::upcalls::is_callback;
use crate::ownership::{
    Targets, adopt, as_argument, link, needed_for, note_repointed, relink, token_of,
};
use crate::signature::{ClassInfo, Reference, Type};

/// The kind of all pointers.
#[derive(Debug)]
pub enum Pointers {}

/// A pointer during a call.
#[allow(missing_debug_implementations)]
pub struct Passed<'a> {
    pub(super) object: Object,
    /// The object's address and limit before the call.
    given: (usize, i64),
    anchor: Option<CallAnchor<'a>>,
}

/// The address at the position, the number of elements from there to the limit, and what keeps them.
#[inline(always)]
pub(super) fn locate(
    reference: Reference<'_>,
    how: u8,
    needs: Access,
    is_receiver: bool,
) -> Result<((usize, i64), Option<CallAnchor<'_>>)> {
    let Some(pointer) = reference.pointer() else { return Ok(((0, 0), None)) };
    let (address, anchor) = anchor(pointer, needs)?;
    match pointer.position() != 0 || how & how::COPIED != 0 {
        true => Ok((window(pointer, reference.class(), how, is_receiver)?, anchor)),
        false => Ok(((address, pointer.limit() as i64), anchor)),
    }
}

impl<'a> Passed<'a> {
    #[inline(always)]
    pub(super) fn new(reference: Reference<'a>, how: u8, needs: Access) -> Result<Self> {
        let (given @ (address, limit), anchor) = locate(reference, how, needs, false)?;
        let object =
            Object { address, limit, capacity: limit, source: reference.pointer, ..Object::EMPTY };
        Ok(Self { object, given, anchor })
    }
}

#[inline(never)]
fn window(
    pointer: &Pointer,
    class: &'static ClassInfo,
    how: u8,
    is_receiver: bool,
) -> Result<(usize, i64)> {
    let (position, capacity) = (pointer.position(), pointer.capacity());
    if pointer.is_null() {
        return Ok((0, 0));
    }
    let is_copied = how & how::COPIED != 0;
    let mut len = pointer.limit().saturating_sub(position);
    let end = position.saturating_add(if is_copied { len } else { is_receiver.into() });
    if class.element_size == 0 && capacity != 0 && end > capacity {
        return Err(outside(end as i128 - 1, capacity));
    }
    let size = if position == 0 { class.size()? } else { class.known_size()? };
    let mut bytes: BytePointer = pointer.cast();
    bytes.set_position(end.saturating_mul(size)).current_address()?;
    let address = bytes.set_position(position.saturating_mul(size)).current_address()?;
    // Without a length, the adapter would replace the pointer with a copy of the string.
    if how & how::TEXT != 0 && pointer.limit() == 0 && size == 1 {
        if !is_bounded(pointer) {
            // SAFETY: the caller of the native method promises a string at an address of C's.
            bytes =
                unsafe { BytePointer::from_c(std::ptr::with_exposed_provenance::<u8>(address)) }?;
        }
        len = bytes.to_c_string()?.as_bytes().len();
    }
    Ok((address, len as i64))
}

impl Kind for Pointers {
    type Value<'a> = Reference<'a>;

    #[inline(always)]
    fn fits(value: &Reference<'_>, of: Type) -> bool {
        !matches!(of, Type::Class(class) if !value.declared.extends(class))
    }
}

impl Nullable for Pointers {
    #[inline(always)]
    fn null<'a>() -> Self::Value<'a> {
        Reference::NULL
    }
}

impl Crossing for Pointers {
    type Ready<'a> = Passed<'a>;
    type Raw = *mut Object;

    #[inline(always)]
    fn prepare<'a>(value: &Self::Value<'a>, how: u8) -> Result<Self::Ready<'a>> {
        let passed = Passed::new(*value, how, Access::Write)?;
        if how & (how::FUNCTION | how::REQUIRED | how::TABLE) != 0 {
            prepare_special(*value, passed.given.0, how)?;
        }
        Ok(passed)
    }

    #[inline(always)]
    fn raw(ready: &mut Passed<'_>) -> *mut Object {
        if ready.object.source.is_some() { &raw mut ready.object } else { null_mut() }
    }

    #[inline(always)]
    fn copied_bytes(value: &Reference<'_>, how: u8) -> usize {
        let pointer = value.pointer().filter(|_| how & how::COPIED != 0);
        // The length of a string without a limit is not known here.
        pointer.map_or(0, |pointer| match pointer.limit() {
            0 if how & how::TEXT != 0 => usize::MAX,
            limit => limit.saturating_mul(value.class().size().unwrap_or(1)),
        })
    }

    #[inline(always)]
    unsafe fn finish(
        value: &Reference<'_>,
        ready: &mut Passed<'_>,
        how: u8,
        call: &mut Ended<'_>,
    ) -> Result<()> {
        ready.anchor = None;
        if how & (how::KEPT | how::HELD) != 0 && !call.has_failed {
            keep(*value, how, call);
        }
        let object = &ready.object;
        if (object.address, object.limit) == ready.given && object.free.is_none() {
            return Ok(());
        }
        // SAFETY: the anchor, which borrowed the pointer, is gone.
        unsafe { write_back(*value, ready, how) }
    }
}

#[inline(never)]
fn prepare_special(reference: Reference<'_>, address: usize, how: u8) -> Result<()> {
    let Some(pointer) = reference.pointer().filter(|_| address != 0) else {
        return match how & how::REQUIRED {
            0 => Ok(()),
            _ => Err(Error::new(ErrorKind::NullPointer, "the pointer is null")),
        };
    };
    if how & how::TABLE != 0 {
        as_argument(pointer)?.trust();
    }
    // SAFETY: JavaCPP's record of a callback starts with the function that it reserved.
    let has_function =
        || unsafe { std::ptr::with_exposed_provenance::<usize>(address).read() } != 0;
    if how & how::FUNCTION != 0 && is_callback(token_of(pointer)) && !has_function() {
        let message = format!(
            "too many of {} were alive when this one was made. The library has a fixed number of \
             functions for each type of callback, usually 10; release those that are not in use",
            reference.class().simple_name()
        );
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(())
}

#[inline(never)]
fn keep(reference: Reference<'_>, how: u8, call: &Ended<'_>) {
    let ((holder, address), is_kept) = (call.holder.unzip(), how & how::KEPT != 0);
    let place = |target: Option<&Pointer>| {
        let adds = call.flags & flags::ADDS != 0;
        let slot = if adds { target.map_or(0, Pointer::address) as u128 } else { call.key };
        (address.unwrap_or(0), call.name, slot << 8 | u128::from(call.argument))
    };
    let targets = match (reference.pointer(), holder) {
        (Some(target), Some(holder))
            if is_kept && !call.is_new && relink(holder, &place(Some(target)), target) =>
        {
            return;
        }
        (Some(target), _) if is_kept => Targets::from_buf([target.clone()]),
        (Some(target), Some(_)) => needed_for(target, how & how::SHARED != 0),
        _ => Targets::new(),
    };
    // A link that is only `HELD` is rare, and not worth a lock for each call that makes none.
    if !targets.is_empty() || (is_kept && !call.is_new) {
        link(holder, place(targets.first()), targets, call.is_new);
    }
}

/// # Safety
/// Nothing borrows the pointer.
#[cold]
#[track_caller]
unsafe fn write_back(reference: Reference<'_>, passed: &mut Passed<'_>, how: u8) -> Result<()> {
    let (object, (given_address, given_limit)) = (&mut passed.object, passed.given);
    let (Some(old), true) = (reference.pointer(), reference.is_mutable) else {
        object.discard();
        // Even if C++ changed nothing, OpenCV moves the limit of a string to after its NUL, and
        // other adapters repoint their argument to a copy.
        // SAFETY: the adapter has just read the string, whose length is the limit.
        let counts_nul = || unsafe { object.elements::<u8>() }.last() == Some(&0);
        let is_same_text = how & how::TEXT != 0
            && object.address == given_address
            && given_address != 0
            && counts_nul();
        let has_result = how & (how::COPIED | how::SHARED) != 0 && !is_same_text;
        return if has_result { Err(needs_mut()) } else { Ok(()) };
    };
    let (class, address) = (reference.class(), object.address);
    let is_repointed = address != given_address;
    let mut new = if !is_repointed {
        object.discard();
        old.clone()
    } else if object.free.is_some() {
        let is_bounded = class.element_size != 0 && !class.lineage.is_empty();
        // SAFETY: JNI code gave the object a deallocator.
        unsafe { owned(object, class, is_bounded, Pointer::<Void>::class) }?
    } else {
        // SAFETY: the caller of the native method promises that each access is valid.
        let mut new = unsafe { part_of(Some(old).filter(|old| is_bounded(old)), address) }?;
        new.set_capacity(object.capacity as usize);
        new
    };
    if object.limit != given_limit {
        let limit = new.position().saturating_add(object.limit as usize);
        new.set_limit(limit);
    }
    // SAFETY: the caller rules out borrows, and `old` is not used again.
    if let (Ok(old), true) = (unsafe { reference.replace(new) }, is_repointed) {
        note_repointed(old, given_address..given_address + class.size()?.max(1), address == 0);
    }
    Ok(())
}

/// # Safety
/// JNI code initialised `object` with a deallocator.
#[inline(always)]
#[track_caller]
unsafe fn owned(
    object: &mut Object,
    class: &'static ClassInfo,
    is_bounded: bool,
    of: fn() -> PointerClass,
) -> Result<Pointer> {
    match class.size() {
        // SAFETY: the caller promises a deallocator, and the address is not 0.
        Ok(size) if object.address != 0 => unsafe { adopt(object, size, is_bounded, of) },
        size => {
            object.discard();
            size.map(|_| Pointer::null())
        }
    }
}

/// The pointer that JNI code made or chose as `object`, in a call on `receiver`.
///
/// # Safety
/// `object` stands for a `P`. Each later access through the result is valid in C++.
#[inline(always)]
#[track_caller]
pub(super) unsafe fn received<P: Referent>(
    object: &mut Object,
    receiver: Option<&Pointer>,
    has_known_size: bool,
) -> Result<Pointer> {
    // SAFETY: the caller promises a `P` and valid accesses. An argument outlives its call.
    unsafe {
        if let Some(argument) = object.source {
            Ok(argument.as_ref().clone())
        } else if object.free.is_some() {
            owned(
                object,
                P::INFO,
                has_known_size && TypeId::of::<P::Element>() != TypeId::of::<Void>(),
                P::class,
            )
        } else {
            let mut pointer = part_of(receiver, object.address)?;
            pointer.set_capacity(object.capacity as usize);
            Ok(pointer)
        }
    }
}
