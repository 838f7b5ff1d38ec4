//! Each thread's *slot*, in which the thread names the blocks that it uses without their latches.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::fork::Global;
use crate::base::sync::{AtomicUsize, per_thread, process_wide, spin_until};
use crate::base::table::Table;
use crate::base::threads::ExitHook;
use crate::budget::meter::uncharged;
use crate::os::barrier;

/// Each place holds a block's key, or 0. Only the slot's own thread writes to it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Slot {
    /// The hot block whose element the thread is touching.
    access: AtomicUsize,
    /// The blocks that the thread's running C calls were given.
    anchors: [AtomicUsize; if cfg!(loom) { 1 } else { 15 }],
}

/// The place of one anchor. It stays on its thread.
pub(super) struct AnchorPlace(&'static AtomicUsize, PhantomData<*const ()>);

impl AnchorPlace {
    #[inline(always)]
    pub(super) fn empty(&self) {
        self.0.store(0, Release);
        barrier::light();
    }
}

process_wide! {
    static SLOTS: Table<Slot, { if cfg!(loom) { 4 } else { 32 } }, { if cfg!(loom) { 1 } else { 2048 } }> = Table::new();
}

per_thread! {
    static OWN: Cell<Option<&'static Slot>> = Cell::new(None);
    /// It stays set once the thread has ended, so that the thread takes no second slot.
    static OWN_ID: Cell<Option<u32>> = Cell::new(None);
}

/// A thread that was inside an access at a fork will never leave it in the child.
static EMPTY_IN_CHILD: Global<()> = Global::new((), |()| all_slots().for_each(Slot::leave));

fn all_slots() -> impl Iterator<Item = &'static Slot> {
    (0..=SLOTS.highest_id()).filter_map(|id| SLOTS.get(id))
}

impl Slot {
    /// `None` until the thread has called [`Slot::take`].
    #[inline(always)]
    pub(super) fn own() -> Option<&'static Self> {
        OWN.with(Cell::get)
    }

    /// Gives this thread a slot, unless it has had one or none is left. The caller holds no latch.
    pub(super) fn take() {
        extern "C" fn at_exit(_: *mut std::ffi::c_void) {
            if OWN.with(Cell::take).is_some() {
                OWN_ID.with(Cell::get).into_iter().for_each(|id| SLOTS.give_back(id));
            }
        }
        static AT_EXIT: ExitHook = ExitHook::new(at_exit);

        let register = || {
            drop(EMPTY_IN_CHILD.try_lock());
            (cfg!(loom) || AT_EXIT.register()).then(|| SLOTS.take())?
        };
        if OWN_ID.with(Cell::get).is_none()
            && let Some((id, slot)) = uncharged(register)
        {
            OWN_ID.with(|own| own.set(Some(id)));
            OWN.with(|own| own.set(Some(slot)));
        }
    }

    /// Names `block`. A thread that cools the block after this waits for [`leave`](Self::leave).
    #[inline(always)]
    pub(super) fn enter(&self, block: usize) {
        // Release, because a waiter may see this in place of the 0 that ended the last access.
        self.access.store(block, Release);
        barrier::light();
    }

    #[inline(always)]
    pub(super) fn leave(&self) {
        self.access.store(0, Release);
    }

    /// Names `block` as anchored, unless all places are taken.
    #[inline(always)]
    pub(super) fn anchor(&'static self, block: usize) -> Option<AnchorPlace> {
        let place = self.anchors.iter().find(|place| place.load(Relaxed) == 0)?;
        place.store(block, Release);
        barrier::light();
        Some(AnchorPlace(place, PhantomData))
    }
}

/// Afterwards each other thread has either seen the marks that the caller has just taken off a
/// block, or its slot shows what it did before it looked at them.
pub(super) fn see_all_slots() {
    #[cfg(loom)]
    if super::modelled::OMITS_BARRIER.get() {
        return;
    }
    barrier::heavy();
}

/// Waits for the accesses to `block` that are under way. The caller has marked the block as cold.
pub(super) fn wait_for_accesses(block: usize) {
    see_all_slots();
    for slot in all_slots() {
        spin_until(|| (slot.access.load(Acquire) != block).then_some(()));
    }
}

pub(super) fn is_anchored(block: usize) -> bool {
    all_slots().flat_map(|slot| &slot.anchors).any(|place| place.load(Acquire) == block)
}
