//! The state word of a block.
//!
//! ```text
//!  63             40 39     20 19      8 7     0
//! ┌─────────────────┬─────────┬─────────┬───────┐
//! │ reference count │ readers │ anchors │ flags │
//! └─────────────────┴─────────┴─────────┴───────┘
//! ```
//!
//! From bit 0 up, the flags are: latch, released, writer, off host, inline, heap, manual and kept.
//!
//! Only the thread that holds the latch changes the word. So that thread can publish its changes
//! and unlock the latch with one plain store.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State(pub(super) u64);

/// How a borrow uses the bytes. Every kind keeps them from being freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reads them, beside other readers.
    Read,
    /// Reads and writes them, alone.
    Write,
    /// Makes no claim on their contents.
    Anchor,
}

/// Why an access is not possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denied {
    Released,
    OffHost,
    /// A write borrow is open.
    Writing,
    /// A read borrow is open, and the access would write.
    Reading,
    TooManyBorrows,
}

const ANCHOR: u64 = 1 << 8;
const READER: u64 = 1 << 20;
const REFERENCE: u64 = 1 << 40;
const ANCHORS: u64 = READER - ANCHOR;
const READERS: u64 = REFERENCE - READER;
const REFERENCES: u64 = !(REFERENCE - 1);

impl State {
    pub(super) const LATCH: u64 = 1;
    pub(super) const RELEASED: u64 = 1 << 1;
    const WRITER: u64 = 1 << 2;
    /// The bytes belong to a device.
    pub(super) const OFF_HOST: u64 = 1 << 3;
    /// The payload follows the header in one allocation.
    pub(super) const INLINE: u64 = 1 << 4;
    /// The payload is an allocation of its own, from the C heap.
    pub(super) const HEAP: u64 = 1 << 5;
    /// The payload came from `malloc`, `calloc` or `realloc`.
    pub(super) const MANUAL: u64 = 1 << 6;
    /// Dropping the last handle does not free the payload.
    pub(super) const KEPT: u64 = 1 << 7;

    #[inline]
    pub(super) fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub(crate) fn is_released(self) -> bool {
        self.has(Self::RELEASED)
    }

    #[inline]
    pub(crate) fn is_off_host(self) -> bool {
        self.has(Self::OFF_HOST)
    }

    pub(crate) fn is_manual(self) -> bool {
        self.has(Self::MANUAL)
    }

    #[inline]
    pub(super) fn is_borrowed(self) -> bool {
        self.has(Self::WRITER | READERS | ANCHORS)
    }

    pub(crate) fn has_anchors_to_spare(self) -> bool {
        self.0 & ANCHORS < ANCHORS / 2
    }

    /// Whether the payload is gone. Exactly one change of state makes this true.
    #[inline]
    pub(super) fn is_finished(self) -> bool {
        self.is_released() && !self.is_borrowed()
    }

    /// Whether the payload is to stay allocated when the last handle is dropped.
    #[inline]
    pub(super) fn keeps_payload(self) -> bool {
        self.has(Self::KEPT) && !self.is_released()
    }

    /// This state once it is released and has no borrow.
    pub(super) fn finished(self) -> Self {
        Self(self.0 & !(Self::WRITER | READERS | ANCHORS) | Self::RELEASED)
    }

    /// Counts a write borrow of a released block. The caller has an anchor that keeps the payload.
    pub(super) fn add_late_writer(&mut self) -> Result<(), Denied> {
        Self(self.0 & !Self::RELEASED).allows(Access::Write)?;
        self.0 |= Self::WRITER;
        Ok(())
    }

    /// Checks that the block is not released and that no borrow conflicts with `access`. The
    /// payload may be on the host or on a device.
    #[inline]
    pub(super) fn allows(self, access: Access) -> Result<(), Denied> {
        let conflicts = match access {
            Access::Read => Self::WRITER,
            Access::Write => Self::WRITER | READERS,
            Access::Anchor => 0,
        };
        match self.0 & (Self::RELEASED | conflicts) {
            0 => Ok(()),
            _ if self.is_released() => Err(Denied::Released),
            _ if self.has(Self::WRITER) => Err(Denied::Writing),
            _ => Err(Denied::Reading),
        }
    }

    /// Like [`allows`](Self::allows), and also checks that the payload is on the host.
    #[inline]
    pub(super) fn allows_host(self, access: Access) -> Result<(), Denied> {
        self.allows(access)?;
        if self.is_off_host() { Err(Denied::OffHost) } else { Ok(()) }
    }

    /// Counts a borrow with `access`, provided that `needs` is allowed too. A call into C uses
    /// both: it counts an anchor, but needs to be allowed to read or write.
    #[inline]
    pub(super) fn add_borrow(&mut self, access: Access, needs: Access) -> Result<(), Denied> {
        self.allows(access).and(self.allows(needs))?;
        let (one, field) = Self::borrow_field(access);
        // Leave space for one more anchor, so that `add_stand_in_anchor` cannot overflow.
        if self.0 & field >= field - if access == Access::Anchor { ANCHOR } else { 0 } {
            return Err(Denied::TooManyBorrows);
        }
        self.0 += one;
        Ok(())
    }

    /// Like `add_borrow`, for a caller whose own borrow keeps the payload even after a release.
    pub(super) fn add_further_borrow(&mut self, access: Access) -> Result<(), Denied> {
        let mut unreleased = Self(self.0 & !Self::RELEASED);
        unreleased.add_borrow(access, access)?;
        self.0 = unreleased.0 | self.0 & Self::RELEASED;
        Ok(())
    }

    /// Counts the one anchor that stands for all [light anchors](super::light_anchors).
    pub(super) fn add_stand_in_anchor(&mut self) {
        self.0 += ANCHOR;
    }

    #[inline]
    pub(super) fn remove_borrow(&mut self, access: Access) {
        self.0 -= Self::borrow_field(access).0;
    }

    /// The amount that one borrow adds to the word, and the mask of the field that counts it.
    #[inline]
    fn borrow_field(access: Access) -> (u64, u64) {
        match access {
            Access::Read => (READER, READERS),
            Access::Write => (Self::WRITER, Self::WRITER),
            Access::Anchor => (ANCHOR, ANCHORS),
        }
    }

    #[inline]
    pub(super) fn without_references(self) -> u64 {
        self.0 & !REFERENCES
    }

    pub(crate) fn references(self) -> u32 {
        (self.0 / REFERENCE) as u32
    }

    /// A count that reaches its maximum stays there, so that it never releases early.
    #[inline]
    pub(super) fn add_reference(&mut self) {
        if self.0 & REFERENCES != REFERENCES {
            self.0 += REFERENCE;
        }
    }

    /// Subtracts one reference, or returns true if it is the last and the block is to be released.
    /// As in Java, a count of 0 is treated as 1.
    #[inline]
    pub(super) fn remove_reference(&mut self) -> bool {
        match self.0 & REFERENCES {
            0 | REFERENCE => return true,
            REFERENCES => {}
            _ => self.0 -= REFERENCE,
        }
        false
    }
}
