//! What a stream notes down while its work goes into a graph.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};
use pointer_core::Result;
use pointer_core::extend::{Access, BlockBorrow};

use crate::checks::invalid;
use crate::cuda::memory::arena::Arena;
use crate::cuda::memory::operand::Operand;
use crate::cuda::ordering::queue::Queue;

/// The memory and the libraries that a graph's nodes use, and that the graph therefore keeps alive.
#[derive(Default)]
pub(in crate::cuda) struct Kept {
    /// An anchor on each block, and whether a node writes the block. The key is `BlockBorrow::key`.
    memory: BTreeMap<usize, (BlockBorrow<'static>, bool)>,
    libraries: Vec<Arc<dyn Any + Send + Sync>>,
}

/// What a capture has collected so far, or `None` once it has ended.
///
/// The lock keeps the capture from ending in the middle of another thread's call. It is reentrant,
/// since the closure of `Stream::enqueue` may allocate.
pub(in crate::cuda) struct Recording(ReentrantMutex<RefCell<Option<(Kept, Arena)>>>);

/// A locked [`Recording`].
pub(in crate::cuda) struct OpenRecording<'a>(
    ReentrantMutexGuard<'a, RefCell<Option<(Kept, Arena)>>>,
);

impl Kept {
    /// The memory that a launch of the graph uses.
    pub(in crate::cuda) fn operands(&self) -> Result<Vec<Operand<'static>>> {
        let again = |(borrow, writes): &(BlockBorrow<'_>, bool)| {
            Ok(Operand::anchored(borrow.again(Access::Anchor)?, 0, *writes))
        };
        self.memory.values().map(again).collect()
    }
}

impl Recording {
    pub(in crate::cuda) fn new() -> Self {
        Self(ReentrantMutex::new(RefCell::new(Some(Default::default()))))
    }

    /// `None` once the capture has ended, and the stream is an ordinary one.
    #[cold]
    pub(super) fn open(&self) -> Option<OpenRecording<'_>> {
        Some(self.0.lock()).filter(|state| state.borrow().is_some()).map(OpenRecording)
    }
}

impl OpenRecording<'_> {
    fn with<R: Default>(&self, change: impl FnOnce(&mut Kept, &mut Arena) -> R) -> R {
        self.0.borrow_mut().as_mut().map(|(kept, arena)| change(kept, arena)).unwrap_or_default()
    }

    pub(super) fn with_arena<R: Default>(&self, change: impl FnOnce(&mut Arena) -> R) -> R {
        self.with(|_, arena| change(arena))
    }

    /// Keeps the memory of work that `queue` is about to capture.
    pub(super) fn keep(&self, queue: &Queue, operands: &[Operand<'_>]) -> Result<()> {
        if !queue.is_capturing()? {
            return Err(invalid("the stream's capture was ended inside Graph::capture"));
        } else if operands.iter().any(Operand::is_pageable) {
            return Err(invalid("a graph cannot use host memory that is not pinned"));
        }
        for operand in operands {
            let anchor = operand.lasting_anchor()?;
            self.with(|kept, _| {
                kept.memory.entry(anchor.key()).or_insert((anchor, false)).1 |= operand.writes
            });
        }
        Ok(())
    }

    pub(in crate::cuda) fn keep_alive(&self, library: Arc<dyn Any + Send + Sync>) {
        self.with(|kept, _| {
            if !kept.libraries.iter().any(|known| Arc::ptr_eq(known, &library)) {
                kept.libraries.push(library);
            }
        });
    }

    pub(in crate::cuda) fn close(&self) -> Kept {
        self.0.take().map(|(kept, _)| kept).unwrap_or_default()
    }
}
