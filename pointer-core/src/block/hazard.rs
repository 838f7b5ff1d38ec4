//! Hazard slots, in which each thread lists the blocks that it is using without their latches.
//!
//! The idea is that of hazard pointers. A thread writes a block's [key](super::Block::key) to its
//! own slot before it uses the block. A thread that wants to cool or release the block searches all
//! slots for that key. [`element`](super::element) and [`light_anchors`](super::light_anchors) give
//! the exact steps.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI32, fence};

use crate::base::fork::Global;
use crate::base::sync::{AtomicUsize, per_thread, process_wide, spin_until};
use crate::base::table::Table;
use crate::base::threads::ExitHook;
use crate::budget::meter::uncharged;
use crate::os::barrier;

/// Each word is a block's key, or 0 if unused. Only the slot's own thread writes to the slot.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct HazardSlot {
    /// The hot block of which the thread is reading or writing an element.
    access: AtomicUsize,
    /// The light anchors: the blocks that the thread has passed to C calls that are still running.
    anchors: [AtomicUsize; if cfg!(loom) { 1 } else { 14 }],
    /// The [`barrier::own_clock`] of the thread that has or last had the slot, or 0.
    clock: AtomicI32,
}

/// The word of a slot that one light anchor occupies. It is not `Send`, since only the slot's own
/// thread may empty it.
pub(super) struct AnchorPlace(&'static AtomicUsize, PhantomData<*const ()>);

impl AnchorPlace {
    #[inline(always)]
    pub(super) fn empty(&self) {
        self.0.store(0, Release);
        barrier::light();
    }
}

process_wide! {
    static SLOTS: Table<HazardSlot, { if cfg!(loom) { 4 } else { 32 } }, { if cfg!(loom) { 1 } else { 2048 } }> = Table::new();
}

per_thread! {
    static OWN: Cell<Option<&'static HazardSlot>> = Cell::new(None);
    /// The slot's id in `SLOTS`. The id stays set after the exit hook has given the slot back, so
    /// that an exiting thread takes no second slot.
    static OWN_ID: Cell<Option<u32>> = Cell::new(None);
}

/// Ends all element accesses in the child of a `fork`. The threads that were making them do not
/// exist there, so cooling would wait for ever.
static EMPTY_IN_CHILD: Global<()> = Global::new((), |()| {
    all_slots().for_each(HazardSlot::leave);
    HazardSlot::own().into_iter().for_each(HazardSlot::note_clock);
});

fn all_slots() -> impl Iterator<Item = &'static HazardSlot> {
    (0..=SLOTS.highest_id()).filter_map(|id| SLOTS.get(id))
}

impl HazardSlot {
    /// `None` until the thread has called [`HazardSlot::take`].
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
            // The first use of a `Global` enrols it with the `fork` handlers.
            drop(EMPTY_IN_CHILD.try_lock());
            (cfg!(loom) || AT_EXIT.register()).then(|| SLOTS.take())?
        };
        if OWN_ID.with(Cell::get).is_none()
            && let Some((id, slot)) = uncharged(register)
        {
            slot.note_clock();
            OWN_ID.with(|own| own.set(Some(id)));
            OWN.with(|own| own.set(Some(slot)));
        }
    }

    fn note_clock(&self) {
        self.clock.store(barrier::own_clock(), Relaxed);
        fence(SeqCst);
    }

    /// Announces an access to the block with the key `block`. A thread that cools the block from
    /// now on waits for [`leave`](Self::leave).
    #[inline(always)]
    pub(super) fn enter(&self, block: usize) {
        // A cooling thread may miss the 0 that ended the previous access, and see this key instead.
        // Release orders that previous access before the cooling in this case too.
        self.access.store(block, Release);
        barrier::light();
    }

    #[inline(always)]
    pub(super) fn leave(&self) {
        self.access.store(0, Release);
    }

    /// Records a light anchor on the block with the key `block`. `None` if the slot is full.
    #[inline(always)]
    pub(super) fn anchor(&'static self, block: usize) -> Option<AnchorPlace> {
        let place = self.anchors.iter().find(|place| place.load(Relaxed) == 0)?;
        place.store(block, Release);
        barrier::light();
        Some(AnchorPlace(place, PhantomData))
    }
}

/// Runs the heavy barrier. The caller has just cleared a mark of a block. Afterwards, one of two
/// things holds for each other thread: its check of the mark will fail, or the key that it wrote
/// before that check is visible to the caller.
pub(super) fn see_all_slots() {
    #[cfg(loom)]
    if super::modelled::OMITS_BARRIER.get() {
        return;
    }
    let clocks = std::iter::once_with(all_slots).flatten().map(|slot| slot.clock.load(Relaxed));
    barrier::heavy(clocks.filter(|&clock| clock != 0 && clock != barrier::own_clock()));
}

/// Waits for the hot accesses to `block` that are under way. The caller has cleared the hot mark.
pub(super) fn wait_for_accesses(block: usize) {
    see_all_slots();
    for slot in all_slots() {
        spin_until(|| (slot.access.load(Acquire) != block).then_some(()));
    }
}

/// Whether any thread has a light anchor on the block with the key `block`.
pub(super) fn is_anchored(block: usize) -> bool {
    all_slots().flat_map(|slot| &slot.anchors).any(|place| place.load(Acquire) == block)
}
