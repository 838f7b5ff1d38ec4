//! The registry of the closures that C can call.
//!
//! Each closure has a *token*: a number that is never used for another closure. C's call leads only
//! to the token, and never to the closure's address. So a call after the closure's release finds
//! nothing in the registry, and touches no freed memory.
//!
//! Such a late call must still return the closure's *fallback* value. Each distinct fallback is
//! stored once, in [`FALLBACKS`], and the token's low bits are its index there:
//!
//! ```text
//!  63                 16 15                0
//! ┌─────────────────────┬───────────────────┐
//! │ serial number       │ fallback's number │
//! └─────────────────────┴───────────────────┘
//! ```

#![allow(unsafe_code)]

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;

use super::value::bytes_with_padding;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::{contain, report};
use crate::base::fork::Global;
use crate::block::deallocator::Deallocator;

/// The bits of a token that number its fallback. With them, a released closure needs no entry.
const FALLBACK_BITS: u32 = 16;
/// The distance between two tokens that have the same fallback.
pub(super) const TOKEN_STEP: usize = 1 << FALLBACK_BITS;

type AnyValue = Arc<dyn Any + Send + Sync>;

/// Several maps, so that threads that run different callbacks seldom share a lock.
static REGISTRY: [Global<BTreeMap<usize, AnyValue>>; 16] =
    [const { Global::new(BTreeMap::new(), |_| {}) }; 16];

/// The list of distinct fallbacks, and a map from a fallback's type and bytes to its index.
type Fallbacks = (Vec<AnyValue>, BTreeMap<(TypeId, Vec<u8>), usize>);
static FALLBACKS: Global<Fallbacks> = Global::new((Vec::new(), BTreeMap::new()), |_| {});

fn shard(token: usize) -> &'static Global<BTreeMap<usize, AnyValue>> {
    &REGISTRY[token / TOKEN_STEP % REGISTRY.len()]
}

#[derive(Clone, Copy)]
struct Fallback<R>(R);

// SAFETY: the fallback may be a raw pointer, which is not `Send`. This module never uses the value,
// and only copies it out to the C caller. The `unsafe` call that gave C the callback answers for
// the threads on which C uses that value.
unsafe impl<R: Copy> Send for Fallback<R> {}
// SAFETY: threads that share a fallback only copy it out to their C callers.
unsafe impl<R: Copy> Sync for Fallback<R> {}

struct Callback<A, R> {
    closure: Box<dyn Fn(A) -> R + Send + Sync>,
    fallback: Fallback<R>,
}

/// The number of `fallback`, which goes in a token's low bits. If the list is full, a new fallback
/// gets the last number, which has no entry and stands for a value of all zeros.
pub(super) fn number_of<R: Copy + 'static>(fallback: R) -> usize {
    let key = (TypeId::of::<R>(), bytes_with_padding(&mut MaybeUninit::new(fallback)).to_vec());
    let (values, numbers) = &mut *FALLBACKS.lock();
    if values.len() == TOKEN_STEP - 1 {
        return numbers.get(&key).copied().unwrap_or(values.len());
    }
    *numbers.entry(key).or_insert_with(|| {
        values.push(Arc::new(Fallback(fallback)));
        values.len() - 1
    })
}

/// Makes `count` new tokens, [`TOKEN_STEP`] apart, and returns the first.
pub(super) fn new_tokens(fallback_number: usize, count: usize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(TOKEN_STEP);
    NEXT.fetch_add(count * TOKEN_STEP, Relaxed) + fallback_number
}

/// Keeps one closure in the registry until it is dropped. It is the deallocator of the closure's
/// `FunctionPointer`, so releasing that pointer drops it.
pub(super) struct RegisteredClosure {
    pub(super) token: usize,
    /// Whether C passes the token back as the callback's user data.
    pub(super) is_user_data: bool,
}

impl RegisteredClosure {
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

impl Drop for RegisteredClosure {
    fn drop(&mut self) {
        // Dropping the closure runs user code, so unlock first.
        let removed = shard(self.token).lock().remove(&self.token);
        drop(removed);
    }
}

impl Deallocator for RegisteredClosure {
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
    // If the callback was released during the call, this is the last reference to the closure.
    report(contain("a callback's drop", || drop(found)));
    result
}
