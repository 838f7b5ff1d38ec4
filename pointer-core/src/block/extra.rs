//! What few blocks have: a disposer, and pointer fields.

use std::cell::Cell;

use super::deallocator::Disposer;
use super::links::Links;

#[derive(Default)]
pub(super) struct Extra {
    pub(super) disposer: Option<Box<dyn Disposer>>,
    /// The bytes charged, where they differ from the length.
    pub(super) charged: Option<u64>,
    pub(super) was_moved: bool,
    /// C has written pointer fields here, in a call that trusts what C gives.
    pub(super) trusts_fields: bool,
    pub(super) links: Links,
}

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
