//! From Java to Rust.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use jni::Env;
use jni::objects::JObject;
use natptr::{ErrorKind, Pointer, PointerType};

use crate::error::{Error, Result};
use crate::keepers::Keepers;
use crate::layout::{Buffers, Layout, Pointers};
use crate::raw::{Any, Object, Thread};
use crate::region::Region;
use crate::shares::Share;
use crate::takeover::{Source, closed, source_of};
use crate::window::{Window, bytes_at};

/// A JavaCPP `Pointer` of any class, or a direct buffer, as a pointer to the same memory.
///
/// The result keeps the memory valid, whatever Java closes or collects. Its position, limit and
/// capacity cover the same bytes as Java's, and are from then on its own. `null`, and a pointer
/// that Java has closed, give a null pointer.
///
/// If Rust does not have the allocation yet, all of it is charged to the current budget until Rust
/// lets go. It joins no scope, and its reference count starts at 1, which stands for Java.
///
/// A pointer without a deallocator has only the bounds that its capacity states. With none, the
/// result is a bare address. Such a pointer does not lead to its owner, and neither does a buffer
/// from `asByteBuffer`. Use [`from_java_view`] to keep that owner alive.
///
/// # Safety
/// The [caller's promises](crate#the-callers-promises) hold for as long as Rust has the memory.
///
/// # Errors
/// - `LimitExceeded` if a budget refuses. Java's pointer stays valid.
/// - `Released` for a view of a pointer that Java has closed.
/// - `InvalidArgument` for any other object, and for a buffer that is on the heap or read-only.
/// - `Misaligned` if the position lies inside an element of `P`.
/// - `Borrowed` if Rust holds just a part of these bytes, or has released them under an open guard.
#[track_caller]
pub unsafe fn from_java<P: PointerType>(env: &mut Env<'_>, object: &JObject<'_>) -> Result<P> {
    // SAFETY: this function's contract is that of `import` without an owner.
    unsafe { import(env, object, None) }
}

/// Like [`from_java`], for a view of memory that belongs to `owner`, such as a `Mat`'s data.
///
/// While Rust has the memory, `owner` is not collected. If it is a `Pointer`, Java can close it as
/// usual, but its destructor waits for Rust. Java must have set the view's capacity, as in
/// `mat.data().capacity(mat.arraySize())`. If Rust has the memory already, with an owner, that
/// owner stays the one that keeps it.
///
/// # Safety
/// As for [`from_java`]. The memory stays valid until `owner` is destroyed.
///
/// # Errors
/// Those of [`from_java`], and `NullPointer` or `Released` if `owner` is null or closed.
#[track_caller]
pub unsafe fn from_java_view<P: PointerType>(
    env: &mut Env<'_>,
    view: &JObject<'_>,
    owner: &JObject<'_>,
) -> Result<P> {
    // SAFETY: this function's contract is that of `import`.
    unsafe { import(env, view, Some(owner)) }
}

/// # Safety
/// As for [`from_java_view`].
#[track_caller]
unsafe fn import<P: PointerType>(
    env: &mut Env<'_>,
    object: &JObject<'_>,
    owner: Option<&JObject<'_>>,
) -> Result<P> {
    let (thread, layout) = (Thread::new(env)?, Layout::get(env)?);
    let null = || Ok(P::from_pointer(Pointer::null()));
    let Some(object) = thread.borrow(object) else { return null() };

    let mut keepers = Keepers::default();
    let (window, memory) = match object.cast(&layout.pointers.class) {
        Ok(pointer) => {
            let window = window_of(&layout.pointers, &pointer)?;
            if window.address == 0 {
                return null();
            }
            (window, memory_of(env, layout, &pointer, window, &mut keepers)?)
        }
        Err(other) => {
            let neither =
                |_| Error::invalid("the object is neither a JavaCPP Pointer nor a Buffer");
            let buffer = other.cast(&layout.buffers.class).map_err(neither)?;
            let window = keep_buffer(env, &layout.buffers, &buffer, &mut keepers)?;
            if window.address == 0 {
                return null();
            }
            (window, Memory::Java(window.extent()?))
        }
    };
    let window = window.in_elements_of(size_of::<P::Element>())?;
    if let Some(owner) = owner {
        let missing = || Error::new(ErrorKind::NullPointer, "the owner is null");
        keep_owner(env, layout, thread.borrow(owner).ok_or_else(missing)?, &mut keepers)?;
    }
    let region = match memory {
        Memory::Java(addresses) => Region::of_java(addresses, keepers),
        Memory::Exported(region) => region,
    };
    // SAFETY: the caller makes the crate's promises for this object's memory, which is what `open`
    // requires.
    window.on(unsafe { region.open() }?)
}

/// Which side allocated the memory that a Java object points to.
enum Memory {
    Java(Range<usize>),
    Exported(Arc<Region>),
}

/// The whole allocation that `pointer`, whose window is `window`, points into. Whatever keeps that
/// allocation valid is added to `keepers`.
fn memory_of(
    env: &mut Env<'_>,
    layout: &Layout,
    pointer: &Object<'_, Pointers>,
    window: Window,
    keepers: &mut Keepers,
) -> Result<Memory> {
    let addresses = match source_of(env, layout, pointer)? {
        Source::Unknown => window.extent()?,
        Source::Buffer(buffer) => keep_buffer(env, &layout.buffers, &buffer, keepers)?.extent()?,
        Source::Allocation { share: Share::Region(region), .. } => {
            return Ok(Memory::Exported(region));
        }
        Source::Allocation { share: Share::Owner(owner), root, bytes } => {
            keepers.own = owner.into();
            match (root, bytes) {
                (None, 0) => window.extent()?,
                (None, _) => bytes_at(window.address, bytes)?,
                (Some(root), 0) => window_of(&layout.pointers, &root)?.extent()?,
                (Some(root), _) => bytes_at(root.long(&layout.pointers.address) as usize, bytes)?,
            }
        }
    };
    if addresses.start == 0 { Err(closed()) } else { Ok(Memory::Java(addresses)) }
}

fn window_of(pointers: &Pointers, pointer: &Object<'_, Pointers>) -> Result<Window> {
    let address = pointer.long(&pointers.address) as usize;
    let numbers =
        [&pointers.position, &pointers.limit, &pointers.capacity].map(|it| pointer.long(it));
    if address == 0 || numbers == [0; 3] {
        return Window::from_java(address, 0, [0; 3]);
    }
    let size = usize::try_from(pointer.run(&pointers.sizeof)?).unwrap_or(0);
    Window::from_java(address, size, numbers)
}

/// Adds `buffer` to `keepers`, so that it is not collected, and returns its window.
fn keep_buffer(
    env: &Env<'_>,
    buffers: &Buffers,
    buffer: &Object<'_, Buffers>,
    keepers: &mut Keepers,
) -> Result<Window> {
    let size = buffers.typed.iter().find(|(class, _)| buffer.is(class)).map(|&(_, size)| size);
    let (Some(address), Some(size)) = (buffer.direct_address(), size) else {
        return Err(Error::invalid(
            "the buffer is not direct, so the collector can move its bytes",
        ));
    };
    if buffer.run(&buffers.is_read_only)? {
        return Err(Error::invalid("the buffer is read-only, and a pointer can always write"));
    }
    keepers.objects.push(env.new_global_ref(buffer.as_object())?);
    let numbers = [&buffers.position, &buffers.limit, &buffers.capacity];
    Window::from_java(address, size, numbers.map(|it| buffer.int(it).into()))
}

fn keep_owner(
    env: &mut Env<'_>,
    layout: &Layout,
    owner: Object<'_, Any>,
    keepers: &mut Keepers,
) -> Result<()> {
    keepers.objects.push(env.new_global_ref(owner.as_object())?);
    let Ok(owner) = owner.cast(&layout.pointers.class) else { return Ok(()) };
    if owner.long(&layout.pointers.address) == 0 {
        return Err(closed());
    }
    match source_of(env, layout, &owner)? {
        Source::Unknown => {}
        // The buffer is kept directly, because `deallocate` would make the owner drop its reference
        // to the buffer.
        Source::Buffer(buffer) => keepers.objects.push(env.new_global_ref(buffer.as_object())?),
        Source::Allocation { share: Share::Owner(owner), .. } => keepers.named = owner.into(),
        Source::Allocation { share: Share::Region(region), .. } => keepers.parent.0 = Some(region),
    }
    Ok(())
}
