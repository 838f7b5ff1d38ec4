//! Finds what owns a Java pointer's memory, and takes over its deallocator.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use jni::sys::jvalue;
use jni::{Env, JValue, jni_sig, jni_str};
use natptr::ErrorKind;

use crate::error::{Error, Result};
use crate::layout::{Buffers, Layout, Natives, Pointers, References};
use crate::lock;
use crate::owner::Owner;
use crate::raw::Object;
use crate::shares::{Share, end_address, new_key, shares};

/// What a Java pointer's memory belongs to.
pub(crate) enum Source<'local> {
    /// Nothing that JavaCPP knows of.
    Unknown,
    Buffer(Object<'local, Buffers>),
    Allocation {
        share: Share,
        /// The pointer that has the deallocator. `None` if that is the pointer that the search
        /// started from.
        root: Option<Object<'local, Pointers>>,
        /// The size that JavaCPP noted at the allocation, or 0.
        bytes: usize,
    },
}

/// Follows `pointer`'s chain of views to the object that owns the memory. If that object has a
/// deallocator, it is taken over, so that Java alone can no longer free the memory.
pub(crate) fn source_of<'local>(
    env: &mut Env<'_>,
    layout: &Layout,
    pointer: &Object<'local, Pointers>,
) -> Result<Source<'local>> {
    let mut root = None;
    loop {
        let current = root.as_ref().unwrap_or(pointer);
        let Some(deallocator) = current.get(&layout.pointers.deallocator) else {
            return if root.is_none() { Ok(Source::Unknown) } else { Err(closed()) };
        };
        let other = match deallocator.cast(&layout.natives.class) {
            Ok(native) => {
                let share = redirect(&layout.natives, &native).ok_or_else(closed)?;
                let bytes = usize::try_from(native.long(&layout.natives.bytes)).unwrap_or(0);
                return Ok(Source::Allocation { share, root, bytes });
            }
            Err(other) => other,
        };
        match other.cast(&layout.proxies.class) {
            Ok(proxy) => match proxy.get(&layout.proxies.pointer) {
                Some(parent) => root = Some(parent),
                None => {
                    return proxy
                        .get(&layout.proxies.buffer)
                        .map(Source::Buffer)
                        .ok_or_else(closed);
                }
            },
            Err(custom) => {
                let unknown =
                    |_| Error::invalid("the Java pointer has an unknown kind of deallocator");
                replace(
                    env,
                    layout,
                    current,
                    &custom.cast(&layout.references.class).map_err(unknown)?,
                )?;
            }
        }
    }
}

/// A `NativeDeallocator` for `pointer` that ends the share with `key`. It is not in use yet.
pub(crate) fn new_deallocator<'local>(
    natives: &Natives,
    pointer: &Object<'local, Pointers>,
    key: usize,
) -> Result<Object<'local, Natives>> {
    let arguments = [pointer.as_argument(), jvalue { j: key as i64 }, jvalue { j: end_address() }];
    // SAFETY: the constructor takes a `Pointer` and two `long`s.
    unsafe { natives.class.construct(pointer.thread(), &natives.new, &arguments) }
}

/// Makes a `NativeDeallocator` end a share instead of freeing, and returns that share. `None` if
/// the deallocator has already run.
fn redirect(natives: &Natives, native: &Object<'_, Natives>) -> Option<Share> {
    // The lock keeps two threads from both taking the original function.
    let mut shares = shares();
    let (key, function) = (native.long(&natives.argument) as usize, native.long(&natives.function));
    if key == 0 || function == 0 {
        return None;
    } else if function == end_address() {
        return shares.get(key);
    }
    native.set_long(&natives.function, end_address());
    // SAFETY: `function` and `key` are the deallocator's fields, and neither is 0. Java now calls
    // another function in place of this one.
    let share = Share::Owner(Arc::new(unsafe { Owner::native(function as usize, key) }));
    shares.add(key, share.clone());
    Some(share)
}

/// Gives `pointer` a `NativeDeallocator` in place of `old`, which is written in Java.
#[cold]
fn replace(
    env: &mut Env<'_>,
    layout: &Layout,
    pointer: &Object<'_, Pointers>,
    old: &Object<'_, References>,
) -> Result<()> {
    static REPLACING: Mutex<()> = Mutex::new(());
    let Layout { pointers, references, natives, .. } = layout;

    // Every step that allocates or runs a subclass's code comes first, outside the lock. A failure
    // there leaves the pointer as it was.
    let key = new_key();
    let original = env.new_global_ref(old.as_object())?;
    let new = new_deallocator(natives, pointer, key)?;
    new.set_long(&natives.bytes, old.long(&references.bytes));
    new.set(&natives.count, old.get(&references.count).as_ref());

    let _replacing = lock(&REPLACING);
    if !pointer.get(&pointers.deallocator).is_some_and(|current| current.is_same(old)) {
        return Ok(());
    }
    // `deallocate(false)` takes a reference out of the collector's list, and links it to itself.
    let is_listed = !old.get(&references.next).is_some_and(|next| next.is_same(old));

    // Clearing the phantom reference hides it from the collector. The inherited `clear` is called,
    // because JavaCPP's override would also free the memory.
    old.run_inherited(&references.base, &references.clear)?;
    shares().add(key, Share::Owner(Arc::new(Owner::java(original))));
    pointer.set(&pointers.deallocator, Some(&new));
    old.run(&references.remove)?;
    if is_listed {
        new.run(&natives.add)
    } else {
        let (class, keep) = (pointers.class.as_class(), [JValue::Bool(false)]);
        env.call_nonvirtual_method(
            pointer.as_object(),
            class,
            jni_str!("deallocate"),
            jni_sig!("(Z)V"),
            &keep,
        )?;
        Ok(())
    }
}

#[cold]
pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Released, "Java has closed the pointer that owns this memory")
}
