//! Anchors that skip the latch, for blocks that are passed to C again and again.
//!
//! An ordinary anchor is counted in the state word, so it takes the latch at its start and at its
//! end. A *light anchor* is only the block's key in the thread's [hazard slot](super::hazard). A
//! block accepts light anchors while it has the mark [`LIGHT_ANCHORS`].
//!
//! A C call can be long, so a release does not wait for light anchors to end. If the release finds
//! any, it counts one ordinary anchor, the *stand-in*, for all of them. The thread that ends the
//! last light anchor removes the stand-in, which lets the payload be freed.
//!
//! ```text
//! starting or ending a light anchor       a release, under the latch
//! 1. write the key, or erase it           1. clear the mark `LIGHT_ANCHORS`
//! 2. light barrier                        2. heavy barrier
//! 3. without the mark, take the latch     3. if a slot has the key, count the stand-in
//! ```

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Block;
use super::hazard::{self, AnchorPlace, HazardSlot};
use super::latch::Latched;
use super::marks::{LIGHT_ANCHORS, STAND_IN_ANCHOR};
use super::state::{Access, Denied, State};
use crate::os::barrier;

/// Each time that a thread has taken this many counted anchors, it sets [`LIGHT_ANCHORS`] on the
/// block at hand. The period is long, because releasing a marked block costs a heavy barrier. It is
/// prime, so that a loop does not pick the same argument of a call every time.
const MARKING_PERIOD: u32 = 32_749;

thread_local! {
    static ANCHORS_TO_MARKING: Cell<u32> = const { Cell::new(MARKING_PERIOD) };
}

/// Keeps a block's payload for the length of a C call.
#[allow(missing_debug_implementations)]
pub struct CallAnchor<'a> {
    block: &'a Block,
    /// `None` for an anchor that is counted in the state word.
    place: Option<AnchorPlace>,
}

impl Block {
    /// Anchors the block, provided that `needs` is allowed at this moment.
    #[inline(always)]
    pub(crate) fn anchor_for_call(&self, needs: Access) -> Result<CallAnchor<'_>, Denied> {
        if self.takes_light_anchors()
            && let Some(place) = HazardSlot::own().and_then(|slot| slot.anchor(self.key()))
        {
            let anchor = CallAnchor { block: self, place: Some(place) };
            // Check the mark again, now that the key is visible. If a release has cleared the mark,
            // `anchor` is dropped, and the counted path below decides.
            if self.takes_light_anchors() && self.state().allows(needs).is_ok() {
                return Ok(anchor);
            }
        }
        self.add_counted_anchor(needs).map(|()| CallAnchor { block: self, place: None })
    }

    #[inline(always)]
    fn takes_light_anchors(&self) -> bool {
        self.header().marks.load(Acquire) & LIGHT_ANCHORS != 0
    }

    #[inline(never)]
    fn add_counted_anchor(&self, needs: Access) -> Result<(), Denied> {
        #[cfg(loom)]
        ANCHORS_TO_MARKING.set(if super::modelled::HEATS_AT_ONCE.get() { 1 } else { 2 });
        ANCHORS_TO_MARKING.set(ANCHORS_TO_MARKING.get() - 1);
        if ANCHORS_TO_MARKING.get() == 0 {
            ANCHORS_TO_MARKING.set(MARKING_PERIOD);
            self.allow_light_anchors();
        }
        self.latch().state.add_borrow(Access::Anchor, needs)
    }

    #[inline(never)]
    fn end_counted_anchor(&self) {
        self.latch().end_borrow(Access::Anchor);
    }

    #[cold]
    fn allow_light_anchors(&self) {
        if barrier::is_allowed() {
            HazardSlot::take();
            let (latched, marks) = (self.latch(), &self.header().marks);
            if !latched.state.is_released() && marks.load(Relaxed) & STAND_IN_ANCHOR == 0 {
                marks.fetch_or(LIGHT_ANCHORS, Relaxed);
            }
        }
    }

    /// Removes the stand-in anchor, if no light anchor is left. Each thread erases its key before
    /// it takes the latch here. So the last thread to get the latch finds no key in any slot.
    #[cold]
    #[inline(never)]
    fn end_stand_in(&self) {
        let (latched, marks) = (self.latch(), &self.header().marks);
        if marks.load(Relaxed) & STAND_IN_ANCHOR != 0 && !hazard::is_anchored(self.key()) {
            marks.fetch_and(!STAND_IN_ANCHOR, Relaxed);
            latched.end_borrow(Access::Anchor);
        }
    }
}

impl Drop for CallAnchor<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(place) = &self.place else { return self.block.end_counted_anchor() };
        place.empty();
        if !self.block.takes_light_anchors() {
            self.block.end_stand_in();
        }
    }
}

impl Latched<'_> {
    /// Prepares for a release: ends all hot accesses, and counts a stand-in for any light anchors.
    /// Afterwards, the state word alone says whether the payload is in use.
    #[inline(always)]
    pub(super) fn cool_for_release(&mut self) {
        self.cool_for(Access::Write);
        if self.block().takes_light_anchors() {
            self.state = self.block().count_light_anchors(self.state);
        }
    }
}

impl Block {
    /// Forbids new light anchors. Returns `state`, with a stand-in added if any are still open.
    #[cold]
    #[inline(never)]
    fn count_light_anchors(&self, mut state: State) -> State {
        let marks = &self.header().marks;
        marks.fetch_and(!LIGHT_ANCHORS, Relaxed);
        hazard::see_all_slots();
        if hazard::is_anchored(self.key()) {
            state.add_stand_in_anchor();
            marks.fetch_or(STAND_IN_ANCHOR, Relaxed);
        }
        state
    }
}
