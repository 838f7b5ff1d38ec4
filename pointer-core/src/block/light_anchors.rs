//! Anchors for C calls that take no latch, on blocks that are passed to C again and again.
//!
//! A *light anchor* is the block's key in the thread's slot. A C call can be long, so a release does
//! not wait for one. It counts one ordinary anchor in place of all light ones, and the thread that ends
//! the last of them takes that anchor off.
//!
//! ```text
//! anchoring, and letting go                   a release, under the latch
//! 1. write the key, or take it out         1. take the mark `LIGHT_ANCHORS` off
//! 2. light barrier                         2. heavy barrier
//! 3. without the mark, go to the latch     3. if a slot has the key, count an anchor
//! ```

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Block;
use super::hazard::{self, AnchorPlace, Slot};
use super::latch::Latched;
use super::marks::{LIGHT_ANCHORS, STAND_IN_ANCHOR};
use super::state::{Access, Denied, State};
use crate::os::barrier;

/// One of a thread's ordinary anchors in this many marks its block. Each marked block costs a heavy
/// barrier at its release. The number is prime, so that all of a call's arguments get their turn.
const MARKING_PERIOD: u32 = 32_749;

thread_local! {
    static ANCHORS_TO_MARKING: Cell<u32> = const { Cell::new(MARKING_PERIOD) };
}

/// Keeps a block's payload for the length of a C call.
pub(crate) struct CallAnchor<'a> {
    block: &'a Block,
    /// `None` for an anchor that is counted in the state word.
    place: Option<AnchorPlace>,
}

impl Block {
    /// Anchors the block, provided that `needs` is allowed at this moment.
    #[inline(always)]
    pub(crate) fn anchor_for_call(&self, needs: Access) -> Result<CallAnchor<'_>, Denied> {
        if self.takes_light_anchors()
            && let Some(place) = Slot::own().and_then(|slot| slot.anchor(self.key()))
        {
            let anchor = CallAnchor { block: self, place: Some(place) };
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
            Slot::take();
            let (latched, marks) = (self.latch(), &self.header().marks);
            if !latched.state.is_released() && marks.load(Relaxed) & STAND_IN_ANCHOR == 0 {
                marks.fetch_or(LIGHT_ANCHORS, Relaxed);
            }
        }
    }

    /// Takes the stand-in anchor off, if no light anchor is left. Each thread empties its place before it
    /// takes the latch here, so the last of them sees all places empty.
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
    /// Makes the state word tell of every anchor and of every access, before the payload goes.
    #[inline(always)]
    pub(super) fn cool_for_release(&mut self) {
        self.cool_for(Access::Write);
        if self.block().takes_light_anchors() {
            self.state = self.block().count_light_anchors(self.state);
        }
    }
}

impl Block {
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
