//! The closures that C can call, by token.
//!
//! C holds only a number, never an address of ours, so a call that comes too late finds nothing
//! and touches no freed memory.

#![allow(unsafe_code)]

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;

use super::value::frozen;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::{contain, report};
use crate::base::fork::Global;
use crate::block::deallocator::Deallocator;

/// The low bits of a token name its fallback, so that a released closure leaves nothing behind.
const FALLBACK_BITS: u32 = 16;
/// The distance between two tokens that have the same fallback.
pub(super) const TOKEN_STEP: usize = 1 << FALLBACK_BITS;

type Shared = Arc<dyn Any + Send + Sync>;

/// Several maps, so that threads that run different callbacks seldom share a lock.
static REGISTRY: [Global<BTreeMap<usize, Shared>>; 16] =
    [const { Global::new(BTreeMap::new(), |_| {}) }; 16];

/// Each distinct fallback, and its place in the list by its type and bytes.
type Fallbacks = (Vec<Shared>, BTreeMap<(TypeId, Vec<u8>), usize>);
static FALLBACKS: Global<Fallbacks> = Global::new((Vec::new(), BTreeMap::new()), |_| {});

fn shard(token: usize) -> &'static Global<BTreeMap<usize, Shared>> {
    &REGISTRY[token / TOKEN_STEP % REGISTRY.len()]
}

#[derive(Clone, Copy)]
struct Fallback<R>(R);

// SAFETY: the fallback is only ever copied out to the C caller, on whose threads it is up to the
// `unsafe` call that handed the callback over. It may be a raw pointer, hence these.
unsafe impl<R: Copy> Send for Fallback<R> {}
// SAFETY: as above.
unsafe impl<R: Copy> Sync for Fallback<R> {}

struct Callback<A, R> {
    closure: Box<dyn Fn(A) -> R + Send + Sync>,
    fallback: Fallback<R>,
}

/// The low bits of the tokens that have this fallback. When all are taken, the last stands for zero.
pub(super) fn number_of<R: Copy + 'static>(fallback: R) -> usize {
    let key = (TypeId::of::<R>(), frozen(&mut MaybeUninit::new(fallback)).to_vec());
    let (values, numbers) = &mut *FALLBACKS.lock();
    if values.len() == TOKEN_STEP - 1 {
        return numbers.get(&key).copied().unwrap_or(values.len());
    }
    *numbers.entry(key).or_insert_with(|| {
        values.push(Arc::new(Fallback(fallback)));
        values.len() - 1
    })
}

/// The first of `count` tokens that are never given out again.
pub(super) fn new_tokens(fallback_number: usize, count: usize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(TOKEN_STEP);
    NEXT.fetch_add(count * TOKEN_STEP, Relaxed) + fallback_number
}

/// Keeps one closure callable.
pub(super) struct Registration {
    pub(super) token: usize,
    pub(super) is_user_data: bool,
}

impl Registration {
    pub(super) fn new<A: 'static, R: Copy + 'static>(
        token: usize,
        is_user_data: bool,
        fallback: R,
        closure: Box<dyn Fn(A) -> R + Send + Sync>,
    ) -> Self {
        shard(token)
            .lock()
            .insert(token, Arc::new(Callback { closure, fallback: Fallback(fallback) }));
        Self { token, is_user_data }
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
                callback.fallback.0
            })
        }
        None => {
            report(Err(Error::new(ErrorKind::Released, "C called a callback that was released")));
            let fallbacks = FALLBACKS.lock();
            let fallback = fallbacks.0.get(token % TOKEN_STEP).filter(|_| token >= TOKEN_STEP);
            fallback
                .and_then(|it| it.downcast_ref::<Fallback<R>>())
                .map_or_else(R::zeroed, |it| it.0)
        }
    };
    // If it was released meanwhile, this drops the closure.
    report(contain("a callback's drop", || drop(found)));
    result
}
