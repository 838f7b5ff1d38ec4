//! A budget that follows a parallel iterator to rayon's threads.

use pointer_core::{Budget, EnteredBudget};
use rayon::iter::plumbing::{Consumer, Folder, ProducerCallback, Reducer, UnindexedConsumer};
use rayon::iter::{IndexedParallelIterator, ParallelIterator};

mod sealed {
    pub trait Sealed {}

    impl<I: rayon::iter::ParallelIterator> Sealed for I {}
}

/// Runs a parallel iterator inside a budget.
pub trait ParallelIteratorExt: ParallelIterator + sealed::Sealed {
    /// Makes the work on the items keep the budget that is current at this call.
    ///
    /// The budget applies to the steps before this call and after it, so the call can stand
    /// anywhere in the chain. A parallel iterator inside one of those steps needs its own call. For
    /// `rayon::join` and `rayon::spawn`, use the function
    /// [`in_current_budget`](pointer_core::in_current_budget).
    ///
    /// ```
    /// # use {pointer_core::*, pointer_service::*};
    /// use rayon::prelude::*;
    ///
    /// let tenant = Budget::root().child("tenant");
    /// let _entered = tenant.enter();
    /// assert!((0..1000).into_par_iter().in_current_budget().all(|_| Budget::current() == tenant));
    /// ```
    fn in_current_budget(self) -> InCurrentBudget<Self> {
        InCurrentBudget { items: self, budget: Budget::current() }
    }
}

impl<I: ParallelIterator> ParallelIteratorExt for I {}

/// The iterator of [`ParallelIteratorExt::in_current_budget`].
#[derive(Clone, Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct InCurrentBudget<I> {
    items: I,
    budget: Budget,
}

impl<I: ParallelIterator> ParallelIterator for InCurrentBudget<I> {
    type Item = I::Item;

    fn drive_unindexed<C: UnindexedConsumer<I::Item>>(self, consumer: C) -> C::Result {
        self.items.drive_unindexed(Entering(consumer, &self.budget))
    }

    fn opt_len(&self) -> Option<usize> {
        self.items.opt_len()
    }
}

impl<I: IndexedParallelIterator> IndexedParallelIterator for InCurrentBudget<I> {
    fn len(&self) -> usize {
        self.items.len()
    }

    fn drive<C: Consumer<I::Item>>(self, consumer: C) -> C::Result {
        self.items.drive(Entering(consumer, &self.budget))
    }

    fn with_producer<C: ProducerCallback<I::Item>>(self, callback: C) -> C::Output {
        // `map_init` enters the budget once for each share of the items, and stays in it while a
        // thread works on that share.
        self.items.map_init(|| self.budget.enter(), |_, item| item).with_producer(callback)
    }
}

/// A consumer or a reducer that enters a budget when a thread starts to run it.
struct Entering<'a, T>(T, &'a Budget);

impl<'a, T, C: Consumer<T>> Consumer<T> for Entering<'a, C> {
    type Folder = Entered<C::Folder>;
    type Reducer = Entering<'a, C::Reducer>;
    type Result = C::Result;

    fn split_at(self, index: usize) -> (Self, Self, Self::Reducer) {
        let (left, right, reducer) = self.0.split_at(index);
        (Entering(left, self.1), Entering(right, self.1), Entering(reducer, self.1))
    }

    fn into_folder(self) -> Self::Folder {
        Entered { entered: self.1.enter(), folder: self.0.into_folder() }
    }

    fn full(&self) -> bool {
        self.0.full()
    }
}

impl<T, C: UnindexedConsumer<T>> UnindexedConsumer<T> for Entering<'_, C> {
    fn split_off_left(&self) -> Self {
        Entering(self.0.split_off_left(), self.1)
    }

    fn to_reducer(&self) -> Self::Reducer {
        Entering(self.0.to_reducer(), self.1)
    }
}

impl<T, R: Reducer<T>> Reducer<T> for Entering<'_, R> {
    fn reduce(self, left: T, right: T) -> T {
        let _entered = self.1.enter();
        self.0.reduce(left, right)
    }
}

/// A rayon `Folder` whose thread stays in a budget until the fold is complete.
struct Entered<F> {
    folder: F,
    entered: EnteredBudget,
}

impl<T, F: Folder<T>> Folder<T> for Entered<F> {
    type Result = F::Result;

    fn consume(self, item: T) -> Self {
        Self { folder: self.folder.consume(item), entered: self.entered }
    }

    fn consume_iter<I: IntoIterator<Item = T>>(self, items: I) -> Self {
        Self { folder: self.folder.consume_iter(items), entered: self.entered }
    }

    fn complete(self) -> F::Result {
        self.folder.complete()
    }

    fn full(&self) -> bool {
        self.folder.full()
    }
}
