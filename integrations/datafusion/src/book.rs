//! What a query's consumers have declared, and how much of that is reserved.
//!
//! The allocator charges the query's heap, and DataFusion declares much of the same memory. So only
//! the declared bytes that exceed the heap are reserved:
//!
//! ```text
//! declared  ├───────────────────────────┤        ├───────────┤
//! charged   ├───── heap ─────┼ reserved ┤        ├─────── heap ───────┤
//! ```
//!
//! Without the allocator the heap is 0, and every declared byte is reserved. The *gap* is the
//! declared bytes that are neither in the heap nor reserved.
//!
//! Reserving can run reclaimers, which lock the book. So bytes are reserved in three steps: the
//! book opens an [`Order`], the order is filled outside the lock, and the book closes it.
//!
//! Sizes are `i128`, so that no sum of `usize`s overflows and a difference keeps its sign.

use std::cmp::Reverse;

use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use natptr::heap::Heap;
use natptr::{Budget, MemoryKind, Reservation};

use crate::charges::saturate;
use crate::consumer::{Consumer, Consumers};

/// No method of the book asks a budget for bytes, so no reclaimer ever runs under the book's lock.
#[derive(Debug)]
pub(crate) struct Book {
    query: Budget,
    consumers: Consumers,
    declared: i128,
    reserved: i128,
    /// What the open orders will add to the gap when they succeed.
    on_order: i128,
    /// All bytes that were ever released because the heap had taken their place.
    released: i128,
}

/// A change to one consumer's declared and reserved bytes. It is filled outside the lock, and then
/// given to [`Book::close`].
#[derive(Debug)]
#[must_use = "the book counts on an order until it is closed"]
pub(crate) struct Order {
    id: usize,
    budget: Budget,
    to_declare: i128,
    to_reserve: i128,
    reservation: Option<Reservation>,
    /// This order's part of [`Book::on_order`].
    share: i128,
}

impl Order {
    fn new(id: usize, consumer: &mut Consumer, to_declare: i128, to_reserve: i128) -> Self {
        let reservation = if to_reserve > 0 { consumer.charges.pop_if_small() } else { None };
        Self { id, budget: consumer.budget.clone(), to_declare, to_reserve, reservation, share: 0 }
    }

    /// Reserves the order's bytes, which may run reclaimers.
    pub(crate) fn fill(&mut self) -> natptr::Result<()> {
        match (saturate(self.to_reserve), &mut self.reservation) {
            (0, _) => self.budget.check(),
            (bytes, Some(reservation)) => reservation.grow(bytes),
            (bytes, none) => {
                *none = Some(self.budget.reserve(MemoryKind::Host, bytes)?);
                Ok(())
            }
        }
    }
}

impl Book {
    pub(crate) fn new(query: Budget) -> Self {
        let consumers = Consumers::new();
        Self { query, consumers, declared: 0, reserved: 0, on_order: 0, released: 0 }
    }

    pub(crate) fn declared(&self) -> i128 {
        self.declared
    }

    /// See [`Consumer::headroom`].
    pub(crate) fn headroom(&self, reservation: &MemoryReservation, bytes: i128) -> Option<i128> {
        let entry = self.consumers.get(&reservation.consumer().id())?;
        entry.headroom(reservation.size() as i128, bytes, &self.consumers)
    }

    pub(crate) fn released(&self) -> i128 {
        self.released
    }

    /// The names and the declared bytes of the consumers that hold any, largest first.
    pub(crate) fn holders(&self) -> Vec<(&str, i128)> {
        let holders = self.consumers.values().filter(|entry| entry.declared() > 0);
        let mut holders: Vec<_> = holders.map(|it| (it.budget.name(), it.declared())).collect();
        holders.sort_by_key(|&(_, bytes)| Reverse(bytes));
        holders
    }

    pub(crate) fn register(&mut self, consumer: &MemoryConsumer) {
        self.entry(consumer);
    }

    pub(crate) fn unregister(&mut self, consumer: &MemoryConsumer) {
        if let Some(entry) = self.consumers.remove(&consumer.id()) {
            self.declared -= entry.declared();
            self.reserved -= entry.charges.bytes();
        }
    }

    /// Changes what `consumer` has declared, whether or not the budget has room.
    pub(crate) fn declare(&mut self, consumer: &MemoryConsumer, change: i128) {
        let entry = self.entry(consumer);
        let change = change.max(-entry.declared());
        entry.declare(change);
        let released = entry.charges.release(-entry.unreserved());
        self.declared += change;
        self.reserved -= released;
    }

    /// Releases the reserved bytes whose place the heap has taken. Returns the gap that remains.
    pub(crate) fn release_excess(&mut self) -> i128 {
        let mut gap = self.gap();
        for entry in self.consumers.values_mut() {
            if gap >= 0 || self.reserved == 0 {
                break;
            }
            let released = entry.charges.release(-gap);
            gap += released;
            self.reserved -= released;
            self.released += released;
        }
        gap
    }

    /// Opens an order that declares `bytes` more for `consumer`. The order reserves whatever the
    /// gap will be with those bytes added.
    pub(crate) fn order_growth(&mut self, consumer: &MemoryConsumer, bytes: i128) -> Order {
        let to_reserve = (self.release_excess() + bytes).max(0);
        let order = Order::new(consumer.id(), self.entry(consumer), bytes, to_reserve);
        self.open(order)
    }

    /// Opens an order that reserves up to `most` bytes of the gap, for the consumer with the most
    /// unreserved bytes.
    pub(crate) fn order_gap(&mut self, most: i128) -> Option<Order> {
        let most = most.min(self.gap());
        let (&id, entry) = self.consumers.iter_mut().max_by_key(|(_, entry)| entry.unreserved())?;
        let to_reserve = Some(most.min(entry.unreserved())).filter(|&bytes| bytes > 0)?;
        let order = Order::new(id, entry, 0, to_reserve);
        Some(self.open(order))
    }

    pub(crate) fn close(&mut self, order: Order, is_filled: bool) {
        self.on_order -= order.share;
        let Some(entry) = self.consumers.get_mut(&order.id) else { return };
        if is_filled {
            entry.declare(order.to_declare);
            self.declared += order.to_declare;
        }
        if let Some(reservation) = order.reservation {
            self.reserved += i128::from(reservation.bytes());
            entry.charges.push(reservation);
        }
        self.release_excess();
    }

    fn open(&mut self, mut order: Order) -> Order {
        let taken = order.reservation.as_ref().map_or(0, |it| i128::from(it.bytes()));
        order.share = order.to_declare - order.to_reserve - taken;
        self.reserved -= taken;
        self.on_order += order.share;
        order
    }

    /// The declared bytes that are neither in the heap nor reserved. It is negative while the
    /// budget is charged more than was declared.
    fn gap(&self) -> i128 {
        // DataFusion never declares what a C library allocates, so the C heap covers nothing.
        let heap = self.query.usage(MemoryKind::Host).heap_bytes(Heap::Rust);
        self.declared + self.on_order - self.reserved - i128::from(heap)
    }

    /// The entry of `consumer`, which is added if it is missing. A pool that wraps this one need
    /// not forward `register`, so any call can be the first for a consumer.
    fn entry(&mut self, consumer: &MemoryConsumer) -> &mut Consumer {
        let entry = self.consumers.remove(&consumer.id());
        let entry = entry.unwrap_or_else(|| Consumer::new(consumer, &self.query, &self.consumers));
        self.consumers.entry(consumer.id()).or_insert(entry)
    }
}
