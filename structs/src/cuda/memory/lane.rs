//! Taking spans from a pool, and giving them back.

#![allow(unsafe_code)]

use std::panic::Location;
use std::sync::Arc;

use pointer_core::extend::cache::{
    LastUser, Obtained, Patience, Served, charge_unless_cached, counts_overhead, force_cached,
    may_cache, park,
};
use pointer_core::{Reservation, Result};

use super::free_list::{Carving, FreeList, Taken, Wanted};
use super::pool::Pool;
use super::span::{PAGE, Span, rounded};
use super::{pools, trimmer};
use crate::cuda::context::device::Device;
use crate::cuda::ordering::queue::Queue;
use crate::cuda::ordering::users::Users;
use crate::cuda::sys::cuMemsetD8Async;

/// What a new block may contain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cuda) enum Contents {
    Zeros,
    /// Zeros, or what the same budget left there.
    OwnLeftovers,
}

/// The list that a block came from, and goes back to.
#[derive(Clone, Copy)]
pub(in crate::cuda) struct Home {
    pub(super) pool: &'static Pool,
    pub(super) list: &'static FreeList,
    /// The list's lease at the time of the allocation. See `Stock::lease`.
    pub(super) lease: u64,
}

/// A stream, with its list of free memory.
pub(in crate::cuda) struct Lane {
    pub(in crate::cuda) queue: Arc<Queue>,
    pub(super) home: Home,
}

impl Lane {
    pub(in crate::cuda) fn new(queue: Queue) -> Self {
        let (pool, queue) = (pools::on_device(queue.device), Arc::new(queue));
        let (list, lease) = pool.lease(&queue);
        Self { queue, home: Home { pool, list, lease } }
    }

    /// A span that the stream can use at once.
    pub(super) fn take(
        &self,
        wanted: Wanted,
        contents: Contents,
    ) -> Result<(Carving, Reservation)> {
        // A fill costs as much as ten allocations. So if the block has to be zeroed, the same fill
        // also zeroes the bytes after it, for the next small blocks.
        let lookahead = if contents == Contents::OwnLeftovers { PAGE } else { 0 };
        let zero = |start: usize, len: usize| {
            let _entered = self.queue.device.enter()?;
            // SAFETY: the bytes are free, and earlier work on them is this stream's or is over.
            unsafe { cuMemsetD8Async(start as u64, 0, len, self.queue.raw.get()) }
        };
        self.home.take(&Wanted { lookahead, ..wanted }, contents, zero, Some(&self.queue))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.queue.lose_handle();
        self.home.pool.vacate(self.home.list);
    }
}

impl Home {
    pub(super) fn pinned(device: Device) -> Self {
        let pool = pools::pinned(device);
        Self { pool, list: &pool.common, lease: 0 }
    }

    /// A request of the current budget for `bytes`.
    #[inline(always)]
    #[track_caller]
    pub(super) fn wanted(&self, bytes: u64) -> Wanted {
        let (kind, len) = (self.pool.kind, rounded(bytes as usize));
        let charged = if counts_overhead() { len as u64 } else { bytes };
        Wanted {
            kind,
            len,
            charged,
            user: LastUser::current(),
            lookahead: 0,
            caller: Location::caller(),
        }
    }

    /// A span of pinned memory whose bytes are initialised.
    pub(super) fn take_pinned(
        &self,
        wanted: Wanted,
        contents: Contents,
    ) -> Result<(Carving, Reservation)> {
        let zero = |start: usize, len: usize| {
            // SAFETY: the bytes are host memory that nothing else uses.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(start).write_bytes(0, len) };
            Ok(())
        };
        self.take(&wanted, contents, zero, None)
    }

    /// Whether the kernels of `device` can reach the pool's memory.
    pub(super) fn is_shared_with(&self, device: Device) -> bool {
        self.pool.shared.lock().layout.peers.contains(&device)
    }

    /// Takes a span from the list, and zeroes whatever `contents` does not allow in it. `zero`
    /// takes an address and a length, and runs on `queue` if there is one.
    fn take(
        &self,
        wanted: &Wanted,
        contents: Contents,
        zero: impl FnOnce(usize, usize) -> Result<()>,
        queue: Option<&Arc<Queue>>,
    ) -> Result<(Carving, Reservation)> {
        let Taken { mut carving, mut lookahead, charge } =
            self.list.take(wanted).or_else(|_| self.take_slowly(wanted))?;
        let clean =
            if contents == Contents::Zeros { 0 } else { carving.span.clean_for(wanted.user) };
        if clean == carving.span.len {
            return Ok((carving, charge));
        }
        let (start, end) = (carving.span.start + clean, lookahead.unwrap_or(carving).span.end());
        let zeroed = zero(start, end - start);
        for Carving { span, .. } in [&mut carving].into_iter().chain(&mut lookahead) {
            let (clean, epoch) =
                (if zeroed.is_ok() { span.len } else { 0 }, queue.map_or(0, |it| it.now()));
            *span = Span { user: wanted.user, clean, warm: span.len, epoch, ..*span };
        }
        lookahead.inspect(|&lookahead| _ = self.list.lock().take_back(lookahead));
        if let Err(error) = zeroed {
            let users = queue.map(|queue| Users::starting_with(queue, carving.span.epoch));
            self.recycle(carving, &users.unwrap_or_default(), Some(charge));
            return Err(error);
        }
        Ok((carving, charge))
    }

    #[cold]
    fn take_slowly(&self, wanted: &Wanted) -> Result<Taken> {
        let Self { pool, list, .. } = *self;
        let search = || pool.search(list, wanted);
        let obtained = charge_unless_cached(pool.kind, wanted.charged, wanted.caller, search);
        if obtained.is_err() && !may_cache(pool.kind) {
            // The root may be over its limit, and a request that can never fit is refused without a
            // drain. So the pool is drained here.
            pool.drain(u64::MAX, Patience::Brief);
        }
        match obtained? {
            Obtained::Cached(taken) => Ok(taken),
            Obtained::Charged(charge) => {
                let span = pools::with_driver_relief(pool.kind, || pool.grow(list, wanted))?;
                trimmer::wake();
                Ok(list.take_from(span, wanted, charge))
            }
        }
    }

    /// Takes back a freed block's span. If `charge` is `None`, all its bytes count as cached
    /// already.
    pub(super) fn recycle(
        &self,
        Carving { span, ticket, .. }: Carving,
        users: &Users,
        charge: Option<Reservation>,
    ) {
        let (pool, span) = (self.pool, Span { warm: span.len, ..span });
        let mut stock = self.list.lock();
        if stock.lease == self.lease {
            stock.free.forget(ticket);
        } else {
            drop(stock);
            stock = pool.common.lock();
        }
        // Under pressure the charge cannot be parked. The bytes are then counted as cached as well
        // as charged, until the charge is dropped below.
        let (served, unparked) = match charge.map_or_else(|| Ok(Served::default()), park) {
            Ok(served) => (served, None),
            Err(charge) => (force_cached(pool.kind, charge.bytes()), Some(charge)),
        };
        stock.keep_after(span, users);
        drop((stock, served));
        if let Some(charge) = unparked {
            drop(charge);
            trimmer::hurry();
        }
    }
}
