//! All free memory of one kind on one device.
//!
//! The order of the locks is `releasing`, `shared`, a stream's list, and the common list.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, ReentrantMutex};
use pointer_core::MemoryKind;

use super::free_list::{FreeList, Stock};
use super::layout::Layout;
use crate::cuda::context::device::Device;
use crate::cuda::ordering::queue::Queue;
use crate::cuda::ordering::users::Work;

pub(super) struct Pool {
    pub(super) device: Device,
    pub(super) kind: MemoryKind,
    /// The free memory that belongs to no stream. All free pinned memory is here.
    pub(super) common: FreeList,
    pub(super) shared: Mutex<Shared>,
    /// The bytes that the driver has handed out, free or not.
    pub(super) held: AtomicU64,
    /// Locked while pieces have left the lists but still count as cached. Another drain waits for
    /// this lock, or it would return before those bytes are freed.
    pub(super) releasing: ReentrantMutex<()>,
    /// For a pool of pinned memory, the pool of the same device's memory, which knows the device's
    /// streams.
    device_pool: Option<&'static Self>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub(super) layout: Layout,
    /// Every stream's list. Live blocks point to their lists, so a list is never freed.
    lists: Vec<&'static FreeList>,
    /// The lists whose streams are gone. New streams take them over.
    vacant: Vec<&'static FreeList>,
}

impl Pool {
    pub(super) fn new(
        device: Device,
        kind: MemoryKind,
        device_pool: Option<&'static Self>,
    ) -> Self {
        let (common, shared, held, releasing) = Default::default();
        Self { device, kind, common, shared, held, releasing, device_pool }
    }

    /// Gives `queue` a list, and returns the number of that lease too.
    pub(super) fn lease(&self, queue: &Arc<Queue>) -> (&'static FreeList, u64) {
        let mut shared = self.shared.lock();
        let list = shared.vacant.pop().unwrap_or_else(|| {
            let list = &*Box::leak(Box::new(FreeList::new(shared.lists.len())));
            shared.lists.push(list);
            list
        });
        let mut stock = list.lock();
        stock.queue = Some(Arc::clone(queue));
        (list, stock.lease)
    }

    /// Takes a list back from its stream, and moves its memory to the common list. The caller still
    /// has a reference to the queue, so the queue is not dropped under the locks.
    pub(super) fn vacate(&self, list: &'static FreeList) {
        let (mut shared, mut stock) = (self.shared.lock(), list.lock());
        let unfinished = stock.own_work();
        stock.give_all(&mut self.common.lock());
        let lease = stock.lease + 1;
        *stock = Stock::default();
        stock.lease = lease;
        shared.vacant.push(list);
        drop((stock, shared));
        // `is_running` records an event after the stream's work. From that event a later search can
        // tell that the memory is free.
        unfinished.as_ref().map(Work::is_running);
    }

    /// The streams' lists.
    pub(super) fn lists(&self) -> Vec<&'static FreeList> {
        self.shared.lock().lists.clone()
    }

    /// natptr's streams on the device.
    pub(super) fn queues(&self) -> Vec<Arc<Queue>> {
        let lists = self.device_pool.unwrap_or(self).lists();
        lists.iter().filter_map(|list| list.lock().queue.clone()).collect()
    }

    /// The unfinished work that may still use the pool's free memory, with one entry for each
    /// stream.
    pub(super) fn awaited(&self) -> Vec<Work> {
        let mut awaited = Vec::new();
        for list in self.lists().into_iter().chain([&self.common]) {
            let stock = list.lock();
            stock.add_awaited(usize::MAX, &mut awaited);
            stock.own_work().inspect(|work| work.merge_into(&mut awaited));
        }
        awaited
    }
}
