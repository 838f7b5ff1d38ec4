//! *Faults*: failures that cannot be returned to a caller, and are recorded instead.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork::Global;

const KEPT_FAULTS: usize = 64;

struct Faults {
    newest: VecDeque<Error>,
    count: u64,
}

static FAULTS: Global<Faults> = Global::new(Faults { newest: VecDeque::new(), count: 0 }, |_| {});

/// Takes the failures that could not be returned, oldest first: a free that failed inside `Drop`,
/// or a panic in a deallocator, a reclaimer or a callback. The newest 64 are kept.
pub fn take_faults() -> Vec<Error> {
    FAULTS.lock().newest.drain(..).collect()
}

/// How many such failures there have been, taken or not. See [`take_faults`].
pub fn fault_count() -> u64 {
    FAULTS.lock().count
}

/// Emits a `tracing` event. A panic of the subscriber is a fault.
macro_rules! event {
    ($level:ident, $($fields:tt)*) => {
        #[cfg(feature = "tracing")]
        $crate::base::faults::shielded(|| tracing::event!(target: "natptr", tracing::Level::$level, $($fields)*))
    };
}
pub(crate) use event;

/// Runs `emit`, and records a subscriber's panic as a fault. Skips the events that the subscriber
/// itself causes, for example by allocating, since those could recurse without end.
#[cfg(feature = "tracing")]
pub(crate) fn shielded(emit: impl FnOnce()) {
    use std::cell::Cell;

    thread_local!(static EMITTING: Cell<bool> = const { Cell::new(false) });
    if !EMITTING.replace(true) {
        report(contain("a tracing subscriber", emit));
        EMITTING.set(false);
    }
}

/// Records `result` as a fault, if it is an error.
#[inline]
pub fn report(result: Result<()>) {
    #[cold]
    fn record(error: Error) {
        event!(ERROR, kind = ?error.kind(), error = error.to_string(), "fault");
        let mut faults = FAULTS.lock();
        if faults.newest.len() == KEPT_FAULTS {
            faults.newest.pop_front();
        }
        faults.newest.push_back(error);
        faults.count += 1;
    }
    result.unwrap_or_else(record);
}

/// Runs user code, and turns its panic into an error. `what` names the code in the message.
#[inline]
pub fn contain<R>(what: &str, user_code: impl FnOnce() -> R) -> Result<R> {
    catch_unwind(AssertUnwindSafe(user_code)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        let error = Error::new(ErrorKind::Panicked, format!("{what} panicked: {text}"));
        // Dropping the panic's payload may panic too.
        if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
            std::mem::forget(second);
        }
        error
    })
}
