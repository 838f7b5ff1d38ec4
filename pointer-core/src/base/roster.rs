//! A set that a thread can add to while others read it, without ever waiting.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, RwLock, RwLockWriteGuard, Weak};

use super::counter::Counter;
use super::sync::unpoisoned;

/// A linked list in no particular order, which does not keep its members alive.
///
/// A member that was dropped stays in the list at first. Once half of the list is such members, the
/// next `add` removes them, unless a reader is walking the list. So neither adding nor dropping a
/// member waits for a reader, and both take constant time on average.
pub(crate) struct Roster<T> {
    head: AtomicPtr<Link<T>>,
    /// A thread takes the read lock to walk the list, and the write lock to free links. Adding a
    /// link needs no lock.
    links_in_use: RwLock<()>,
    listed: Counter,
    gone: AtomicUsize,
    members: PhantomData<Weak<T>>,
}

struct Link<T> {
    member: Weak<T>,
    next: *mut Link<T>,
}

impl<T> Roster<T> {
    pub(crate) fn new() -> Self {
        Self {
            head: AtomicPtr::new(null_mut()),
            links_in_use: RwLock::new(()),
            listed: Counter::new(0),
            gone: AtomicUsize::new(0),
            members: PhantomData,
        }
    }

    pub(crate) fn add(&self, member: &Arc<T>) {
        let listed = self.listed.add(1) as usize;
        self.push(Box::new(Link { member: Arc::downgrade(member), next: null_mut() }));
        // Only try the write lock. A writer that waited for it would keep new readers out meanwhile.
        if 2 * self.gone.load(Relaxed) >= listed
            && let Ok(alone) = self.links_in_use.try_write()
        {
            self.gone.store(0, Relaxed);
            self.listed.subtract(self.retain(alone, |member| member.strong_count() > 0));
        }
    }

    /// Counts a member as gone. Each member calls this from its `drop`.
    pub(crate) fn note_gone(&self) {
        self.gone.fetch_add(1, Relaxed);
    }

    pub(crate) fn members(&self) -> Vec<Arc<T>> {
        let mut members = Vec::new();
        if self.listed.get() > 0 {
            let _in_use = unpoisoned(self.links_in_use.read());
            let mut next = self.head.load(SeqCst);
            // SAFETY: a link in the list is neither changed nor freed while the read lock is held.
            while let Some(link) = unsafe { next.as_ref() } {
                members.extend(link.member.upgrade());
                next = link.next;
            }
        }
        members
    }

    fn push(&self, link: Box<Link<T>>) {
        let link = Box::into_raw(link);
        _ = self.head.fetch_update(SeqCst, SeqCst, |head| {
            // SAFETY: no other thread can reach the link until it has become the head.
            unsafe { (*link).next = head };
            Some(link)
        });
    }

    /// Returns the number of links that it removed.
    fn retain(&self, _alone: RwLockWriteGuard<'_, ()>, keep: impl Fn(&Weak<T>) -> bool) -> u64 {
        let (mut next, mut removed) = (self.head.swap(null_mut(), SeqCst), 0);
        while !next.is_null() {
            // SAFETY: the link came from a box, and has left the list. The write lock keeps out
            // every reader that could still refer to it.
            let link = unsafe { Box::from_raw(next) };
            next = link.next;
            if keep(&link.member) { self.push(link) } else { removed += 1 }
        }
        removed
    }
}

impl<T> Drop for Roster<T> {
    fn drop(&mut self) {
        if !self.head.get_mut().is_null() {
            self.retain(unpoisoned(self.links_in_use.write()), |_| false);
        }
    }
}
