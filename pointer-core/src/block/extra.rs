//! Making and reusing a block's [`Extra`].

use std::cell::Cell;

use super::Extra;
use super::deallocator::Disposer;

thread_local! {
    /// The last one that this thread emptied. A cached device block then needs no `malloc`.
    static EMPTIED: Cell<Option<Box<Extra>>> = const { Cell::new(None) };
}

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

    /// Gives this back if it has pointer fields. Its disposer has been taken.
    #[inline]
    pub(super) fn if_linked(self: Box<Self>) -> Option<Box<Self>> {
        if !self.links.is_empty() {
            return Some(self);
        }
        _ = EMPTIED.try_with(|emptied| emptied.set(Some(self)));
        None
    }
}
