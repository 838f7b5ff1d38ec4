//! From Rust to Java.

#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};

use jni::objects::{JByteBuffer, JClass, JIterator, JObject};
use jni::sys::jvalue;
use jni::{Env, jni_sig, jni_str};
use natptr::extend::Lease;
use natptr::{ErrorKind, PointerType};

use crate::collector;
use crate::error::{Error, Result};
use crate::layout::{Layout, Pointers, Scopes};
use crate::raw::{Any, Class, Object, StaticMethod, Thread};
use crate::region::Region;
use crate::shares::{Share, new_key, release, shares};
use crate::subclass::{Subclass, unfit};
use crate::takeover::new_deallocator;
use crate::throw::take_pending;
use crate::window::Window;

/// A new JavaCPP `Pointer` to the same memory, with the same position, limit and capacity.
///
/// Its class follows the element type: `FloatPointer` for `f32`, and so on. Any other type gives a
/// plain `Pointer`, which counts in bytes. A null pointer gives `null`, and a bare address a
/// pointer without a deallocator.
///
/// The object keeps the memory valid, whatever Rust releases or drops. It behaves like a pointer
/// that Java has just allocated: it joins Java's innermost `PointerScope`, and `close` or the
/// collector ends Java's use of the memory. The bytes stay charged to their budget, and are not
/// added to JavaCPP's `totalBytes`.
///
/// # Safety
/// The [caller's promises](crate#the-callers-promises) hold for as long as Java has the memory. If
/// it is device memory, Java's work on it is over before Java lets go.
///
/// # Errors
/// `Released` if Rust has released the memory, and `OutOfBounds` if the position, limit or capacity
/// reaches outside the allocation.
pub unsafe fn to_java<'local, P: PointerType>(
    env: &mut Env<'local>,
    pointer: &P,
) -> Result<JObject<'local>> {
    let (thread, layout) = (Thread::new(env)?, Layout::get(env)?);
    let Some((window, region)) = share(pointer)? else { return Ok(JObject::null()) };
    let (class, window) = match layout.pointers.class_for::<P::Element>() {
        Some(class) => (class, window),
        None => (&layout.pointers.class, window.in_elements_of(1)?),
    };
    // No constructor has to run: those of these classes would leave every field zero too.
    let object = class.allocate(thread)?;
    fill(env, layout, &object, window, region)?;
    Ok(object.into_object(env))
}

/// Like [`to_java`], for an instance of `class`, such as a preset's struct. The instance is made by
/// the class's constructor that takes a `Pointer`. The position, limit and capacity are converted
/// to elements of the class's `sizeof`. The class is never unloaded.
///
/// # Safety
/// As for [`to_java`]. The bytes are valid for the C type of `class`.
///
/// # Errors
/// Those of [`to_java`], `InvalidArgument` if `class` is no `Pointer`, and `Misaligned` if the
/// position lies inside one of its elements.
pub unsafe fn to_java_as<'local>(
    env: &mut Env<'local>,
    pointer: &impl PointerType,
    class: &JClass<'_>,
) -> Result<JObject<'local>> {
    let (thread, layout) = (Thread::new(env)?, Layout::get(env)?);
    let pointers = &layout.pointers;
    let subclass = Subclass::get(env, pointers, class)?;
    let Some((window, region)) = share(pointer)? else { return Ok(JObject::null()) };
    let made = subclass.null(env)?;
    let object = thread.borrow(&made).and_then(|object| object.cast(&pointers.class).ok());
    let object = object.filter(|it| it.get(&pointers.deallocator).is_none()).ok_or_else(unfit)?;
    let size = subclass.size(pointers, &object)?;
    fill(env, layout, &object, window.in_elements_of(size)?, region)?;
    drop(object);
    Ok(made)
}

/// Like [`to_java`], for a direct `ByteBuffer` in the machine's byte order.
///
/// A buffer cannot be closed, so it keeps the memory until it and its slices are collected. This
/// needs natptr's jar on the class path.
///
/// # Safety
/// As for [`to_java`]. A bare address has as many valid bytes as its capacity states.
///
/// # Errors
/// Those of [`to_java`], and `InvalidArgument` for 2 GiB or more, or a position past the limit.
pub unsafe fn to_java_buffer<'local>(
    env: &mut Env<'local>,
    pointer: &impl PointerType,
) -> Result<JByteBuffer<'local>> {
    let (thread, layout, helper) = (Thread::new(env)?, Layout::get(env)?, Helper::get(env)?);
    let Some((window, region)) = share(pointer)? else { return Ok(JByteBuffer::default()) };
    let window = window.in_elements_of(1)?;
    let [position, limit, _] = window.to_java::<i32>()?;
    let start = std::ptr::with_exposed_provenance_mut(window.address);
    // SAFETY: the bytes lie in the allocation, which the share keeps for as long as the buffer.
    let buffer = unsafe { env.new_direct_byte_buffer(start, window.capacity) }?;
    share_with_java(layout, region, |key| {
        let arguments = [
            jvalue { l: buffer.as_raw() },
            jvalue { i: position },
            jvalue { i: limit },
            jvalue { j: key.unwrap_or(0) as i64 },
        ];
        // SAFETY: these are the types in the method's signature.
        unsafe { helper.class.call::<Any>(thread, &helper.adopt, &arguments) }.map(drop)
    })?;
    Ok(buffer)
}

/// The Java class `natptr.Buffers`, which ends a buffer's share once the buffer is collected.
struct Helper {
    class: Class<Self>,
    adopt: StaticMethod<Self>,
}

impl Helper {
    fn get(env: &mut Env<'_>) -> Result<&'static Self> {
        static HELPER: OnceLock<Helper> = OnceLock::new();
        if let Some(helper) = HELPER.get() {
            return Ok(helper);
        }
        // SAFETY: no other class is a `Helper`.
        let class = unsafe { Class::find(env, "natptr/Buffers") }?;
        let adopt =
            class.static_method(env, "adopt", "(Ljava/nio/ByteBuffer;IIJ)Ljava/nio/Buffer;")?;
        Ok(HELPER.get_or_init(|| Self { class, adopt }))
    }
}

/// `pointer`'s window, and its region unless it is a bare address. `None` for a null pointer.
fn share(pointer: &impl PointerType) -> Result<Option<(Window, Option<Arc<Region>>)>> {
    // The window is read before the lease is taken. Read afterwards, its address would be 0 if
    // another thread had released the pointer in between.
    let window = Window::of(pointer.as_pointer());
    match Lease::new(pointer) {
        Ok(lease) => {
            window.check_within(&lease.addresses())?;
            Ok(Some((window, Some(Region::of_rust(lease)?))))
        }
        Err(error) if error.kind() == ErrorKind::NullPointer => Ok(None),
        Err(error) if error.kind() == ErrorKind::Inaccessible => Ok(Some((window, None))),
        Err(error) => Err(error.into()),
    }
}

/// Gives Java a share in `region`, and passes the share's key to `hand_over`. If `hand_over` fails,
/// the share is ended again.
fn share_with_java(
    layout: &Layout,
    region: Option<Arc<Region>>,
    hand_over: impl FnOnce(Option<usize>) -> Result<()>,
) -> Result<()> {
    let Some(region) = region else { return hand_over(None) };
    if layout.has_collector {
        collector::enable();
    }
    let key = new_key();
    shares().add(key, Share::Region(region));
    hand_over(Some(key)).inspect_err(|_| release(key))
}

/// Makes the null pointer `object` an owner of `window`.
fn fill(
    env: &mut Env<'_>,
    layout: &Layout,
    object: &Object<'_, Pointers>,
    window: Window,
    region: Option<Arc<Region>>,
) -> Result<()> {
    let Layout { pointers, natives, .. } = layout;
    let [position, limit, capacity] = window.to_java()?;
    share_with_java(layout, region, |key| {
        // The deallocator is made before the capacity is set. JavaCPP counts the capacity that it
        // sees at this point, so it counts 0 bytes.
        let deallocator = key.map(|key| new_deallocator(natives, object, key)).transpose()?;
        object.set_long(&pointers.address, window.address as i64);
        object.set_long(&pointers.position, position);
        object.set_long(&pointers.limit, limit);
        object.set_long(&pointers.capacity, capacity);
        let Some(deallocator) = deallocator else { return Ok(()) };
        object.set(&pointers.deallocator, Some(&deallocator));
        if layout.has_collector {
            deallocator.run(&natives.add)?;
        }
        join_scope(env, &layout.scopes, object)
    })
}

/// Attaches `object` to the innermost of Java's scopes that takes its class.
fn join_scope(env: &mut Env<'_>, scopes: &Scopes, object: &Object<'_, Pointers>) -> Result<()> {
    // SAFETY: the method takes nothing, and returns a scope.
    let inner = unsafe { scopes.class.call(object.thread(), &scopes.inner, &[]) }?;
    match inner {
        Some(inner) if !attach(env, scopes, &inner, object)? => {
            join_outer_scope(env, scopes, object)
        }
        _ => Ok(()),
    }
}

#[cold]
fn join_outer_scope(
    env: &mut Env<'_>,
    scopes: &Scopes,
    object: &Object<'_, Pointers>,
) -> Result<()> {
    env.with_local_frame(8, |env| {
        let (name, signature) = (jni_str!("getScopeIterator"), jni_sig!("()Ljava/util/Iterator;"));
        let all = env.call_static_method(scopes.class.as_class(), name, signature, &[])?.l()?;
        let all = env.cast_local::<JIterator<'_>>(all)?;
        // The innermost scope has declined already.
        all.next(env)?;
        while let Some(next) = all.next(env)? {
            let scope = object.thread().borrow(&next).and_then(|it| it.cast(&scopes.class).ok());
            if scope.map_or(Ok(false), |scope| attach(env, scopes, &scope, object))? {
                break;
            }
            env.delete_local_ref(next);
        }
        Ok(())
    })
}

/// Says whether `scope` took `object`. A scope declines with an `IllegalArgumentException`.
fn attach(
    env: &mut Env<'_>,
    scopes: &Scopes,
    scope: &Object<'_, Scopes>,
    object: &Object<'_, Pointers>,
) -> Result<bool> {
    // SAFETY: the method takes a `Pointer`, and returns the scope.
    if unsafe { scope.call(&scopes.attach, &[object.as_argument()]) }.is_ok() {
        return Ok(true);
    }
    env.with_local_frame(4, |env| {
        let thrown = take_pending(env).ok_or_else(Error::pending)?;
        if !env.is_instance_of(&thrown, jni_str!("java/lang/IllegalArgumentException"))? {
            env.throw(&thrown)?;
        }
        Ok(false)
    })
}
