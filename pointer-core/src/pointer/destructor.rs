//! A library's function as the deallocator of one of its objects.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::handle::Handle;
use crate::base::error::Result;
use crate::base::faults::report;
use crate::block::borrow::WithDeallocator;
use crate::block::deallocator::Deallocator;
use crate::block::links::forget_fields_of_c;
use crate::block::state::Access;

type Run = Box<dyn FnOnce() -> Result<()> + Send>;

/// The deallocator that [`freed_by`](super::PointerType::freed_by) gives an owner.
pub(super) struct Destructor {
    /// The object's addresses, as far as its type is known to reach.
    object: Range<usize>,
    /// `None` once the program has freed the object itself.
    run: Mutex<Option<Run>>,
}

impl Destructor {
    pub(super) fn new(
        object: Range<usize>,
        run: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Self {
        Self { object, run: Mutex::new(Some(Box::new(run))) }
    }

    fn take(&self) -> Option<Run> {
        self.run.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Deallocator for Destructor {
    fn deallocate(self: Box<Self>) -> Result<()> {
        let freed = self.take().map_or(Ok(()), |run| run());
        forget_fields_of_c(self.object);
        freed
    }
}

/// Whether `handle` owns an opaque object of C's: one with a destructor, and a block of no bytes
/// because its size is unknown.
#[inline(never)]
pub(crate) fn owns_opaque_object(handle: &Handle) -> bool {
    let block = handle.block.as_ref().filter(|block| block.len() == 0);
    let anchored = block.and_then(|block| WithDeallocator::new(block, Access::Anchor).ok());
    anchored.is_some_and(|anchored| anchored.deallocator::<Destructor>().is_some())
}

/// Releases an owner whose object C has freed, without running its destructor.
pub(crate) fn release_without_destructor(handle: &Handle) {
    let Some(block) = &handle.block else { return };
    let Ok(anchored) = WithDeallocator::new(block, Access::Anchor) else { return };
    // A view that was read from an owner's field shares the owner's block, but points to another
    // object. Comparing the addresses tells the two apart.
    if let Some(destructor) =
        anchored.deallocator::<Destructor>().filter(|it| it.object.start == handle.address)
    {
        drop(destructor.take());
        report(block.release().unwrap_or(Ok(())));
    }
}
