//! Giving a stream work in the order that its memory needs.

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use pointer_core::{Element, Error, PointerType, Result};
use smallvec::SmallVec;

use super::handle::Stream;
use crate::checks::invalid;
use crate::cuda::context::device::Device;
use crate::cuda::memory::device_pointer::DevicePointer;
use crate::cuda::memory::operand::Operand;
use crate::cuda::ordering::in_flight;
use crate::cuda::ordering::queue::Queue;
use crate::cuda::ordering::users::{Extent, Work};

thread_local! {
    /// Set while this thread queues work, and so holds the locks of that work's memory.
    static IS_GIVING_WORK: Cell<bool> = const { Cell::new(false) };
}

/// Memory that the work of [`Stream::enqueue`] reads or writes. It stands for the pointer's whole
/// allocation, and a null pointer stands for nothing.
#[derive(Clone, Copy)]
pub struct Use<'a> {
    pointer: &'a dyn Memory,
    writes: bool,
}

pub(in crate::cuda) type Operands<'a> = SmallVec<[Operand<'a>; 8]>;

/// A pointer of any type, so that `Use` needs no type parameter.
trait Memory {
    fn add_to<'a>(
        &'a self,
        operands: &mut Operands<'a>,
        writes: bool,
        user: Device,
    ) -> Result<usize>;
}

impl<P: PointerType> Memory for P {
    fn add_to<'a>(
        &'a self,
        operands: &mut Operands<'a>,
        writes: bool,
        user: Device,
    ) -> Result<usize> {
        if self.as_pointer().current_address()? == 0 {
            return Ok(0);
        }
        let operand = Operand::new(self, 0, writes)?;
        operand.check_reach(user)?;
        let address = operand.address;
        operands.push(operand);
        Ok(address)
    }
}

impl<'a> Use<'a> {
    /// Memory that the work only reads. Other streams may read it at the same time.
    pub fn read(pointer: &'a impl PointerType) -> Self {
        Self { pointer, writes: false }
    }

    /// Memory that the work may write.
    pub fn write(pointer: &'a impl PointerType) -> Self {
        Self { pointer, writes: true }
    }

    /// Adds this to `operands` unless it is null, and returns its address.
    #[inline]
    pub(in crate::cuda) fn add_to(
        self,
        operands: &mut Operands<'a>,
        user: Device,
    ) -> Result<usize> {
        self.pointer.add_to(operands, self.writes, user)
    }
}

impl fmt::Debug for Use<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.writes { "Write" } else { "Read" })
    }
}

impl Stream {
    /// Runs `give_work`, which calls C functions that queue work on this stream, and treats that
    /// work as natptr treats its own:
    ///
    /// - It comes after other streams' conflicting work on `uses`, and before their later work.
    /// - The memory is not freed or reused before the work is done.
    /// - Until then, host memory acts as if under a guard.
    /// - In [`Graph::capture`](crate::cuda::Graph::capture), the graph keeps the memory.
    ///
    /// The device's context is current meanwhile. `give_work` may allocate on the stream, but the
    /// other safe calls that queue work fail inside it.
    ///
    /// ```no_run
    /// # use pointer_core::*;
    /// # use pointer_structs::cuda::*;
    /// # fn run(stream: Stream, host: Pointer<f32>, values: DevicePointer<f32>) -> Result<()> {
    /// // SAFETY: both have 1,024 elements, and `enqueue` keeps them until the copy is done.
    /// stream.enqueue(&[Use::read(&host), Use::write(&values)], || unsafe {
    ///     cuMemcpyHtoDAsync(values.as_raw()?, &host, 4096, &stream.as_raw())
    /// })
    /// # }
    /// ```
    ///
    /// # Errors
    /// Those of `give_work`. It is not run if memory is released, guarded, or of a device to which
    /// there is no [peer access](Device::enable_peer_access).
    pub fn enqueue<R>(&self, uses: &[Use<'_>], give_work: impl FnOnce() -> Result<R>) -> Result<R> {
        let mut operands = Operands::new();
        for (number, memory) in uses.iter().enumerate() {
            let blame = |error: Error| error.context(format!("use {number}"));
            memory.add_to(&mut operands, self.device()).map_err(blame)?;
        }
        self.submit(&mut operands, give_work)
    }

    /// Announces that the generated functions are about to use `memory` on this stream.
    ///
    /// That work then comes after other streams' work on the memory, and the memory's next use or
    /// reuse comes after it. Call this again after another stream or a synchronous call has used
    /// the memory. [`enqueue`](Self::enqueue) also covers reads and host memory.
    pub fn track<T: Element>(&self, memory: &DevicePointer<T>) -> Result<()> {
        self.submit(&mut [Operand::new(memory, 0, true)?], || Ok(()))
    }

    /// Like `enqueue`, for memory that has been checked and made into operands.
    #[inline]
    pub(crate) fn submit<R>(
        &self,
        operands: &mut [Operand<'_>],
        give_work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        check_not_nested()?;
        let _entered = self.device().enter()?;
        if let Some(graph) = self.recording() {
            graph.keep(self.queue(), operands)?;
            return run_giving_work(give_work).unwrap_or_else(|panic| resume_unwind(panic));
        } else if self.queue().is_captured_by_others()? {
            return Err(captured_by_others());
        }
        in_order(self.queue(), operands, Extent::OpenEnded, give_work)
    }
}

#[cold]
pub(super) fn captured_by_others() -> Error {
    invalid(
        "the stream is being captured through C calls, and that graph cannot keep natptr's memory; \
         use Graph::capture",
    )
}

#[inline]
pub(super) fn check_not_nested() -> Result<()> {
    match IS_GIVING_WORK.get() {
        true => Err(invalid("safe calls cannot queue work inside Stream::enqueue")),
        false => Ok(()),
    }
}

/// Runs `give_work` with `IS_GIVING_WORK` set. A panic is caught and returned, because the caller
/// still has to record the work that was queued before the panic.
#[inline]
fn run_giving_work<R>(give_work: impl FnOnce() -> R) -> std::thread::Result<R> {
    IS_GIVING_WORK.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(give_work));
    IS_GIVING_WORK.set(false);
    outcome
}

/// Runs `give_work` ordered after other uses of `operands`, and keeps them until that work is done.
#[inline]
pub(super) fn in_order<R>(
    queue: &Arc<Queue>,
    operands: &mut [Operand<'_>],
    extent: Extent,
    give_work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    // Sorting makes all threads lock blocks in the same order. If a block occurs twice, its writing
    // operand comes first, and only that one is used.
    operands.sort_unstable_by_key(|operand| (operand.block().key(), !operand.writes));
    let mut given = None;
    let noted =
        in_sorted_order(queue, operands, extent, || given = Some(run_giving_work(give_work)));
    // If anything failed, a flight may be left with a borrow but no work. Settling ends the borrow.
    if !matches!((&noted, &given), (Ok(()), Some(Ok(Ok(_))))) {
        operands.iter().filter_map(|operand| operand.flight.as_ref()).for_each(|it| it.settle());
    }
    match given.map(|outcome| outcome.unwrap_or_else(|panic| resume_unwind(panic))) {
        Some(outcome) => outcome.and_then(|value| noted.map(|()| value)),
        None => Err(noted.err().unwrap_or_else(|| invalid("the work was not queued"))),
    }
}

#[inline]
fn in_sorted_order(
    queue: &Arc<Queue>,
    operands: &[Operand<'_>],
    extent: Extent,
    give_work: impl FnOnce(),
) -> Result<()> {
    // The locks are held until the work is queued and noted. Otherwise another thread could record
    // the event that it waits for before this work is in the stream.
    let (mut on_device, mut on_host) = (SmallVec::<[_; 8]>::new(), Vec::new());
    for same in operands.chunk_by(|a, b| a.block().key() == b.block().key()) {
        let operand = &same[0];
        if let Some(flight) = &operand.flight {
            on_host.push(flight.claim(operand.block(), queue, operand.writes)?);
        } else if let Some(allocation) = operand.allocation() {
            let users = allocation.users.lock();
            users.precede(queue, operand.writes)?;
            on_device.push((users, operand.writes));
        }
    }
    give_work();
    on_device.drain(..).for_each(|(mut users, writes)| users.note(queue, writes, extent));
    if on_host.is_empty() {
        return Ok(());
    }
    // The event is recorded now. A later event would also follow the stream's later work, and the
    // host memory would stay borrowed until that work is over too.
    let work = Work { queue: Arc::clone(queue), epoch: queue.now() };
    let marked = queue.end_of(work.epoch).map(drop).or_else(|error| queue.finish().and(Err(error)));
    on_host.into_iter().for_each(|claimed| claimed.lasts_until(&work));
    if in_flight::watch() {
        return marked;
    }
    // There is no thread to end the borrows later, so this call waits for the work.
    let finished = queue.finish();
    in_flight::settle_all();
    marked.and(finished)
}
