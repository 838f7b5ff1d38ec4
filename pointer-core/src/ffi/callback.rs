//! The closures that C can call, by token.
//!
//! C holds only a number, never an address of ours, so a call that comes too late finds nothing
//! and touches no freed memory.

#![allow(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::{contain, report};
use crate::base::fork::Global;
use crate::block::deallocator::Deallocator;

/// Tokens below this belong to the trampolines, whose code has them built in.
pub(super) const TRAMPOLINES: usize = 128;

type Closures = BTreeMap<usize, Arc<dyn Any + Send + Sync>>;

/// Several maps, so that threads that run different callbacks seldom share a lock.
static REGISTRY: [Global<Closures>; 16] = [const { Global::new(BTreeMap::new(), |_| {}) }; 16];

fn shard(token: usize) -> &'static Global<Closures> {
    &REGISTRY[token % REGISTRY.len()]
}

struct Callback<A, R> {
    closure: Box<dyn Fn(A) -> R + Send + Sync>,
    fallback: R,
}

// SAFETY: the fallback is only ever copied out to the C caller, on whose threads it is up to the
// `unsafe` call that handed the callback over. It may be a raw pointer, hence these.
unsafe impl<A, R: Copy> Send for Callback<A, R> {}
// SAFETY: as above.
unsafe impl<A, R: Copy> Sync for Callback<A, R> {}

/// Keeps one closure callable.
pub(super) struct Registration {
    pub(super) token: usize,
}

impl Registration {
    /// Takes a free trampoline. They are used in turn, so each is reused as late as possible.
    pub(super) fn for_trampoline<A: 'static, R: Copy + 'static>(
        fallback: R,
        closure: Box<dyn Fn(A) -> R + Send + Sync>,
    ) -> Result<Self> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let callback: Arc<dyn Any + Send + Sync> = Arc::new(Callback { closure, fallback });
        let first = NEXT.load(Relaxed);
        for token in (first..first + TRAMPOLINES).map(|turn| turn % TRAMPOLINES) {
            if let Entry::Vacant(free) = shard(token).lock().entry(token) {
                free.insert(callback);
                NEXT.store(token + 1, Relaxed);
                return Ok(Self { token });
            }
        }
        let message = format!("all {TRAMPOLINES} callbacks without user data are in use");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }

    /// Takes a token that is never used again.
    pub(super) fn for_user_data<A: 'static, R: Copy + 'static>(
        fallback: R,
        closure: Box<dyn Fn(A) -> R + Send + Sync>,
    ) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(TRAMPOLINES);
        let token = NEXT.fetch_add(1, Relaxed);
        shard(token).lock().insert(token, Arc::new(Callback { closure, fallback }));
        Self { token }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // What the closure captured is dropped after the lock.
        let removed = shard(self.token).lock().remove(&self.token);
        drop(removed);
    }
}

impl Deallocator for Registration {
    fn deallocate(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Runs the closure behind `token`. It never unwinds.
pub(super) fn dispatch<A: 'static, R: Copy + Zeroable + 'static>(token: usize, arguments: A) -> R {
    let found = shard(token).lock().get(&token).cloned();
    let result = match found.as_deref().and_then(|found| found.downcast_ref::<Callback<A, R>>()) {
        Some(callback) => {
            contain("a callback", || (callback.closure)(arguments)).unwrap_or_else(|panicked| {
                report(Err(panicked));
                callback.fallback
            })
        }
        None => {
            report(Err(Error::new(ErrorKind::Released, "C called a callback that was released")));
            R::zeroed()
        }
    };
    // If it was released meanwhile, this drops the closure.
    report(contain("a callback's drop", || drop(found)));
    result
}
