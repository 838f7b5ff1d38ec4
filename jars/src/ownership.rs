//! Who frees a C++ object, and what that object keeps alive.
//!
//! Java's collector is late, so a Java program may forget a pointer that C++ still uses. Rust would
//! drop it at once. So an object has a *link* to each pointer that it was given to keep.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pointer_core::extend::objects::{adopt_object, share_a_block};
use pointer_core::extend::service::is_metered;
use pointer_core::extend::{Access, BlockBorrow, Disposer, PreparePointer, Prepared, Route};
use pointer_core::heap::Heap;
use pointer_core::{Pointer, PointerClass, Result, Void};
use smallvec::SmallVec;

use crate::jni::object::{Free, Object};
use crate::jni::upcalls;

/// What a pointer is charged if the C heap has counted its object already: its own header.
const HEADER_BYTES: u64 = 48;

/// The deallocator of a C++ object.
#[derive(Default)]
struct Owner {
    address: usize,
    /// What `free` takes: the address, or that of a smart pointer to it.
    owner: usize,
    free: Option<Free>,
    /// 0 unless C++ can make upcalls to the object.
    token: usize,
    /// Whether C++ has freed the object, or taken it over.
    is_gone: AtomicBool,
    links: Mutex<Links>,
}

/// The address of the object that has the link, the method that made it, and a number that tells
/// that method's links apart.
pub(crate) type Place = (usize, &'static str, u128);

type Links = BTreeMap<Place, Link>;

pub(crate) type Targets = SmallVec<[Pointer; 1]>;

struct Link {
    /// These do not outlast an explicit release, which is how a circle of links is broken.
    targets: Targets,
    /// These do. Only a new object gets any, so they form no circle.
    anchors: SmallVec<[BlockBorrow<'static>; 1]>,
}

/// The links of the objects that C owns, and under address 0 those of static methods. natptr is not
/// told when C frees an object. So a link stays until it is replaced, its target is released, or a
/// call sets the pointer to the object to null.
static LINKS_OF_C: Mutex<Links> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The box of the last owner that this thread freed. A loop then needs no `malloc` for its own.
    static SPARE: Cell<Option<Box<Owner>>> = const { Cell::new(None) };
    static UNLINKED: RefCell<Option<Vec<Links>>> = const { RefCell::new(None) };
}

fn lock(links: &Mutex<Links>) -> MutexGuard<'_, Links> {
    links.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Owner {
    #[inline]
    fn of(object: &mut Object) -> Box<Self> {
        let mut owner = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        (owner.address, owner.owner, owner.free) =
            (object.address, object.owner, object.free.take());
        (owner.token, owner.is_gone) = (object.value as usize, AtomicBool::new(false));
        owner
    }
}

impl Disposer for Owner {
    fn route(&self) -> Route {
        Route::Free
    }

    fn free(mut self: Box<Self>) -> Result<()> {
        // Another object may get the address, and so the token, as soon as this one is freed.
        if self.token != 0 {
            upcalls::remove_handlers(self.token);
        }
        if let Some(free) = self.free.filter(|_| !*self.is_gone.get_mut()) {
            // SAFETY: JNI code gave this function and argument to be called once.
            unsafe { free(self.owner) };
        }
        let links = self.links.get_mut().unwrap_or_else(PoisonError::into_inner);
        if !links.is_empty() {
            drop_links(std::mem::take(links));
        }
        _ = SPARE.try_with(|spare| spare.set(Some(self)));
        Ok(())
    }
}

/// Drops links in a loop, so that a long list of objects cannot overflow the stack.
#[inline(never)]
fn drop_links(links: Links) {
    let is_outermost = UNLINKED.try_with(|unlinked| {
        let mut unlinked = unlinked.borrow_mut();
        let is_outermost = unlinked.is_none();
        unlinked.get_or_insert_default().push(links);
        is_outermost
    });
    if is_outermost == Ok(true) {
        while let Some(links) = UNLINKED.with_borrow_mut(|unlinked| unlinked.as_mut()?.pop()) {
            drop(links);
        }
        UNLINKED.set(None);
    }
}

/// Makes the owner of what JNI code gave `object`, whose elements have `size` bytes.
///
/// # Safety
/// JNI code initialised `object` with a deallocator, and its address is not 0.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn adopt(
    object: &mut Object,
    size: usize,
    is_bounded: bool,
    class: fn() -> PointerClass,
) -> Result<Pointer> {
    let owner = Owner::of(object);
    let capacity = object.capacity as usize;
    let bytes = capacity.saturating_mul(size);
    let charged = if is_metered(Heap::C) { HEADER_BYTES } else { bytes as u64 };
    // SAFETY: the object has `capacity` elements. The caller of the native method promises that
    // each access to it is valid.
    let mut pointer = unsafe {
        let base = NonNull::new_unchecked(object.start());
        adopt_object(base, (is_bounded && bytes > 0).then_some(bytes), charged, owner, class)
    }?;
    pointer.set_capacity(capacity);
    Ok(pointer)
}

/// Keeps the memory of `pointer` even after its release, unless thousands of others do so already.
pub(crate) fn lasting_anchor(pointer: &Pointer) -> Option<BlockBorrow<'static>> {
    let anchor = BlockBorrow::new(pointer, 0, Access::Anchor).ok();
    anchor.filter(BlockBorrow::has_anchors_to_spare)?.again(Access::Anchor).ok()
}

/// `pointer` as a C function would get it.
pub(crate) fn as_argument(pointer: &Pointer) -> Result<impl Prepared> {
    PreparePointer::<Void>::prepare(pointer, 0)
}

/// Calls `look` with the owner of the object that `pointer` is, or is a part of.
#[inline(always)]
fn with_owner<R>(pointer: &Pointer, look: impl FnOnce(&Owner) -> R) -> Option<R> {
    BlockBorrow::new(pointer, 0, Access::Anchor).ok()?.deallocator().map(look)
}

/// What an adapter takes for the owner of the object at `address`, or 0.
pub(crate) fn native_owner(pointer: &Pointer, address: usize) -> usize {
    with_owner(pointer, |it| if it.address == address { it.owner } else { 0 }).unwrap_or(0)
}

/// The token of the object that `pointer` points to, or 0.
pub(crate) fn token_of(pointer: &Pointer) -> usize {
    with_owner(pointer, |it| if it.address == pointer.address() { it.token } else { 0 })
        .unwrap_or(0)
}

/// What must live while C++ has the object, or a copy of it.
///
/// That is the object itself if its closures would go with it, or if it is given as a shared pointer
/// without being owned by one. Otherwise it is what the object keeps.
pub(crate) fn needed_for(pointer: &Pointer, is_shared: bool) -> Targets {
    let needed = |it: &Owner| match it.token != 0 || (is_shared && it.owner == it.address) {
        true => Targets::from_buf([pointer.clone()]),
        false => {
            // The object may be one element of a long vector.
            let (links, address) = (lock(&it.links), pointer.address());
            let own = links.range((address, "", 0)..(address + 1, "", 0));
            own.flat_map(|(_, link)| link.targets.iter().cloned()).collect()
        }
    };
    with_owner(pointer, needed).unwrap_or_default()
}

/// Links `holder` to `targets`, in place of what was there. Without a holder, the link is the
/// library's.
pub(crate) fn link(holder: Option<&Pointer>, place: Place, mut targets: Targets, is_new: bool) {
    let borrow = holder.and_then(|holder| BlockBorrow::new(holder, 0, Access::Anchor).ok());
    let owner = borrow.as_ref().and_then(BlockBorrow::deallocator::<Owner>);
    // An object that kept itself would never be dropped.
    targets.retain(|it| !it.is_null() && !holder.is_some_and(|holder| share_a_block(holder, it)));
    let anchors =
        targets.iter().filter(|_| is_new && owner.is_some()).filter_map(lasting_anchor).collect();
    let new = (!targets.is_empty()).then_some(Link { targets, anchors });
    let mut links = lock(owner.map_or(&LINKS_OF_C, |owner| &owner.links));
    let replaced = match new {
        Some(new) => links.insert(place, new),
        None => links.remove(&place),
    };
    let stale = if owner.is_none() { sweep(&mut links) } else { Links::new() };
    drop((links, replaced, stale));
}

/// The usual case of [`link`], as when a loop calls a setter: `place` has one target already, which
/// `target` replaces. Says whether that was the case.
#[inline]
pub(crate) fn relink(holder: &Pointer, place: &Place, target: &Pointer) -> bool {
    let swap = |owner: &Owner| {
        let mut links = lock(&owner.links);
        let link = links.get_mut(place).filter(|link| link.anchors.is_empty())?;
        let [old] = &mut link.targets[..] else { return None };
        // The old target is returned, since its drop must not run under the lock.
        Some((!share_a_block(old, target)).then(|| std::mem::replace(old, target.clone())))
    };
    !target.is_null()
        && !share_a_block(holder, target)
        && with_owner(holder, swap).is_some_and(|replaced| replaced.is_some())
}

/// Takes out the links to released targets, each time that their number has doubled.
fn sweep(links: &mut Links) -> Links {
    static SWEEP_AT: AtomicUsize = AtomicUsize::new(64);
    if links.len() < SWEEP_AT.load(Relaxed) {
        return Links::new();
    }
    let is_stale = |(_, link): &(Place, Link)| link.targets.iter().all(Pointer::is_null);
    let stale;
    (stale, *links) = std::mem::take(links).into_iter().partition(is_stale);
    SWEEP_AT.store(2 * links.len() + 64, Relaxed);
    stale
}

/// Notes that a call has repointed the pointer that was `old`, to null if `is_nulled`. `object` are
/// the addresses that it pointed to.
///
/// A library that does so has probably freed the object. If it has not, the object leaks, which is
/// better than a second free.
pub(crate) fn note_repointed(mut old: Pointer, object: Range<usize>, is_nulled: bool) {
    let address = object.start;
    as_argument(&old).into_iter().for_each(|mut it| it.note_freed());
    if !is_nulled || address == 0 {
        return;
    }
    let disarm = |owner: &Owner| {
        owner.is_gone.fetch_or(owner.owner == address, Relaxed);
        owner.owner == address
    };
    if with_owner(&old, disarm) == Some(true) {
        old.deallocate();
    }
    let mut links = lock(&LINKS_OF_C);
    let places: Vec<Place> =
        links.range((address, "", 0)..(object.end, "", 0)).map(|(at, _)| *at).collect();
    let removed: Vec<Link> = places.iter().filter_map(|place| links.remove(place)).collect();
    drop((links, removed));
}
