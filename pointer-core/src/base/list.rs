//! Collections that a thread can add to while others read them, without ever waiting.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, RwLock, RwLockWriteGuard, Weak};

use super::counter::Counter;
use super::sync::unpoisoned;

/// A linked list in no particular order.
pub(crate) struct List<T> {
    head: AtomicPtr<Link<T>>,
    /// A thread takes the read lock to walk the list, and the write lock to free links. Adding a
    /// link needs no lock.
    links_in_use: RwLock<()>,
    /// The values are read and dropped on any thread, as those of an `Arc` are.
    values: PhantomData<Arc<T>>,
}

struct Link<T> {
    value: T,
    next: *mut Link<T>,
}

impl<T> List<T> {
    pub(crate) const fn new() -> Self {
        Self {
            head: AtomicPtr::new(null_mut()),
            links_in_use: RwLock::new(()),
            values: PhantomData,
        }
    }

    pub(crate) fn push(&self, value: T) {
        self.push_link(Box::new(Link { value, next: null_mut() }));
    }

    fn push_link(&self, link: Box<Link<T>>) {
        let link = Box::into_raw(link);
        _ = self.head.fetch_update(SeqCst, SeqCst, |head| {
            // SAFETY: no other thread can reach the link until it has become the head.
            unsafe { (*link).next = head };
            Some(link)
        });
    }

    fn for_each(&self, mut visit: impl FnMut(&T)) {
        let _in_use = unpoisoned(self.links_in_use.read());
        let mut next = self.head.load(SeqCst);
        // SAFETY: a link in the list is neither changed nor freed while the read lock is held.
        while let Some(link) = unsafe { next.as_ref() } {
            visit(&link.value);
            next = link.next;
        }
    }

    /// Removes all values, and calls `visit` with each.
    pub(crate) fn drain(&self, mut visit: impl FnMut(&T)) {
        self.retain(unpoisoned(self.links_in_use.write()), |value| {
            visit(value);
            false
        });
    }

    fn retain(&self, _alone: RwLockWriteGuard<'_, ()>, mut keep: impl FnMut(&T) -> bool) {
        let mut next = self.head.swap(null_mut(), SeqCst);
        while !next.is_null() {
            // SAFETY: the link came from a box, and has left the list. The write lock keeps out
            // every reader that could still refer to it.
            let link = unsafe { Box::from_raw(next) };
            next = link.next;
            if keep(&link.value) {
                self.push_link(link);
            }
        }
    }
}

impl<T> Drop for List<T> {
    fn drop(&mut self) {
        if !self.head.get_mut().is_null() {
            self.drain(|_| {});
        }
    }
}

/// A set that does not keep its members alive.
///
/// A member that was dropped stays in the list at first. Once half of the list is such members, the
/// next `add` removes them, unless a reader is walking the list. So neither adding nor dropping a
/// member waits for a reader, and both take constant time on average.
pub(crate) struct Roster<T> {
    members: List<Weak<T>>,
    listed: Counter,
    gone: AtomicUsize,
}

impl<T> Roster<T> {
    pub(crate) fn new() -> Self {
        Self { members: List::new(), listed: Counter::new(0), gone: AtomicUsize::new(0) }
    }

    pub(crate) fn add(&self, member: &Arc<T>) {
        let listed = self.listed.add(1) as usize;
        self.members.push(Arc::downgrade(member));
        // Only try the write lock. A writer that waited for it would block new readers meanwhile.
        if 2 * self.gone.load(Relaxed) >= listed
            && let Ok(alone) = self.members.links_in_use.try_write()
        {
            self.gone.store(0, Relaxed);
            let mut removed = 0;
            self.members.retain(alone, |member| {
                let is_alive = member.strong_count() > 0;
                removed += u64::from(!is_alive);
                is_alive
            });
            self.listed.subtract(removed);
        }
    }

    /// Counts a member as gone. Each member calls this from its `drop`.
    pub(crate) fn note_gone(&self) {
        self.gone.fetch_add(1, Relaxed);
    }

    pub(crate) fn members(&self) -> Vec<Arc<T>> {
        let mut members = Vec::new();
        if self.listed.get() > 0 {
            self.members.for_each(|member| members.extend(member.upgrade()));
        }
        members
    }
}
