//! Making and reusing a block's [`Extra`].

use std::cell::Cell;

use super::Extra;
use super::deallocator::Disposer;

thread_local! {
    /// The last `Extra` that this thread emptied, kept for reuse. With it, making a block from
    /// cached device memory needs no `malloc`.
    static EMPTIED: Cell<Option<Box<Extra>>> = const { Cell::new(None) };
}

/// Registers the destructor of [`EMPTIED`] on this thread now, and not at its first use.
pub(super) fn register_destructor() {
    _ = EMPTIED.try_with(|_| ());
}

impl Extra {
    #[inline]
    pub(super) fn new(disposer: Option<Box<dyn Disposer>>, charged: Option<u64>) -> Box<Self> {
        let mut extra = EMPTIED.try_with(Cell::take).ok().flatten().unwrap_or_default();
        (extra.disposer, extra.charged) = (disposer, charged);
        (extra.was_moved, extra.trusts_fields) = (false, false);
        extra
    }

    /// Returns `self` if it has links, which the caller must drop. Otherwise keeps the box for
    /// reuse. The caller has taken the disposer out.
    #[inline]
    pub(super) fn spare_unless_linked(self: Box<Self>) -> Option<Box<Self>> {
        if !self.links.is_empty() {
            return Some(self);
        }
        _ = EMPTIED.try_with(|emptied| emptied.set(Some(self)));
        None
    }
}
