//! Marks the calls of `malloc` that are charged in another way, or not at all.
//!
//! Rust's allocator may call `malloc`. Without the mark, a charged `malloc` would count those bytes
//! twice, and could hand Rust a null, which aborts the process.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

thread_local! {
    static IS_OWN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// Runs `call`, which must not unwind, with this thread's calls of `malloc` and its kin marked.
/// An inner `own_call` ends the mark, since saving it would slow down every allocation.
#[inline(always)]
pub(crate) fn own_call<R>(call: impl FnOnce() -> R) -> R {
    // The compiler believes that `malloc` reads no variable of the program. Without the volatile
    // stores and the fences, it could leave the mark out, or move the call to where it is not set.
    let mark = IS_OWN_CALL.with(Cell::as_ptr);
    // SAFETY: the cell is this thread's, has no destructor, and nothing holds a reference into it.
    let set = |is_own| unsafe { mark.write_volatile(is_own) };
    set(true);
    compiler_fence(SeqCst);
    let result = call();
    compiler_fence(SeqCst);
    set(false);
    result
}

#[cfg(charges_malloc)]
#[inline(always)]
pub(crate) fn is_own_call() -> bool {
    IS_OWN_CALL.with(Cell::get)
}
