//! Pins for C calls that take no latch, on blocks that are passed to C again and again.
//!
//! A *light pin* is the block's key in the thread's slot. A C call can be long, so a release does
//! not wait for one. It counts one ordinary pin in place of all light ones, and the thread that ends
//! the last of them takes that pin off.
//!
//! ```text
//! pinning, and unpinning                   a release, under the latch
//! 1. write the key, or take it out         1. take the mark `LIGHT_PINS` off
//! 2. light barrier                         2. heavy barrier
//! 3. without the mark, go to the latch     3. if a slot has the key, count a pin
//! ```

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::Block;
use super::hazard::{self, PinPlace, Slot};
use super::latch::Latched;
use super::marks::{LIGHT_PINS, STAND_IN_PIN};
use super::state::{Access, Denied, State};
use crate::os::barrier;

/// One of a thread's ordinary pins in this many marks its block. Each marked block costs a heavy
/// barrier at its release. The number is prime, so that all of a call's arguments get their turn.
const MARKING_PERIOD: u32 = 32_749;

thread_local! {
    static PINS_TO_MARKING: Cell<u32> = const { Cell::new(MARKING_PERIOD) };
}

/// Keeps a block's payload for the length of a C call.
pub(crate) struct CallPin<'a> {
    block: &'a Block,
    /// `None` for a pin that is counted in the state word.
    place: Option<PinPlace>,
}

impl Block {
    /// Pins the block, provided that `needs` is allowed at this moment.
    #[inline(always)]
    pub(crate) fn pin_for_call(&self, needs: Access) -> Result<CallPin<'_>, Denied> {
        if self.takes_light_pins()
            && let Some(place) = Slot::own().and_then(|slot| slot.pin(self.key()))
        {
            let pin = CallPin { block: self, place: Some(place) };
            if self.takes_light_pins() && self.state().allows(needs).is_ok() {
                return Ok(pin);
            }
        }
        self.add_counted_pin(needs).map(|()| CallPin { block: self, place: None })
    }

    #[inline(always)]
    fn takes_light_pins(&self) -> bool {
        self.header().marks.load(Acquire) & LIGHT_PINS != 0
    }

    #[inline(never)]
    fn add_counted_pin(&self, needs: Access) -> Result<(), Denied> {
        #[cfg(loom)]
        PINS_TO_MARKING.set(if super::heat::modelled::HEATS_AT_ONCE.get() { 1 } else { 2 });
        PINS_TO_MARKING.set(PINS_TO_MARKING.get() - 1);
        if PINS_TO_MARKING.get() == 0 {
            PINS_TO_MARKING.set(MARKING_PERIOD);
            self.allow_light_pins();
        }
        self.latch().state.add_borrow(Access::Pin, needs)
    }

    #[inline(never)]
    fn end_counted_pin(&self) {
        self.latch().end_borrow(Access::Pin);
    }

    #[cold]
    fn allow_light_pins(&self) {
        if barrier::is_allowed() {
            Slot::take();
            let (latched, marks) = (self.latch(), &self.header().marks);
            if !latched.state.is_released() && marks.load(Relaxed) & STAND_IN_PIN == 0 {
                marks.fetch_or(LIGHT_PINS, Relaxed);
            }
        }
    }

    /// Takes the stand-in pin off, if no light pin is left. Each thread empties its place before it
    /// takes the latch here, so the last of them sees all places empty.
    #[cold]
    #[inline(never)]
    fn end_stand_in(&self) {
        let (latched, marks) = (self.latch(), &self.header().marks);
        if marks.load(Relaxed) & STAND_IN_PIN != 0 && !hazard::is_pinned(self.key()) {
            marks.fetch_and(!STAND_IN_PIN, Relaxed);
            latched.end_borrow(Access::Pin);
        }
    }
}

impl Drop for CallPin<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(place) = &self.place else { return self.block.end_counted_pin() };
        place.empty();
        if !self.block.takes_light_pins() {
            self.block.end_stand_in();
        }
    }
}

impl Latched<'_> {
    /// Makes the state word tell of every pin and of every access, before the payload goes.
    #[inline(always)]
    pub(super) fn cool_for_release(&mut self) {
        self.cool_for(Access::Write);
        if self.block().takes_light_pins() {
            self.state = self.block().count_light_pins(self.state);
        }
    }
}

impl Block {
    #[cold]
    #[inline(never)]
    fn count_light_pins(&self, mut state: State) -> State {
        let marks = &self.header().marks;
        marks.fetch_and(!LIGHT_PINS, Relaxed);
        hazard::see_all_slots();
        if hazard::is_pinned(self.key()) {
            state.add_stand_in_pin();
            marks.fetch_or(STAND_IN_PIN, Relaxed);
        }
        state
    }
}
