//! A timer thread that wakes async tasks at their deadlines, whatever their executor.

use std::collections::BTreeMap;
use std::sync::Condvar;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::{contain, report};
use crate::base::fork::Global;
use crate::base::sync::unpoisoned;

/// The thread ends after this long without a wakeup. The next wakeup starts a new one.
const LINGER: Duration = Duration::from_secs(5);

struct Wakeups {
    wakers: BTreeMap<(Instant, u64), Waker>,
    last_number: u64,
    has_thread: bool,
}

static WAKEUPS: Global<Wakeups> = Global::new(
    Wakeups { wakers: BTreeMap::new(), last_number: 0, has_thread: false },
    |wakeups| {
        std::mem::forget(std::mem::take(&mut wakeups.wakers));
        wakeups.has_thread = false;
    },
);
static EARLIER_WAKEUP: Condvar = Condvar::new();

/// Wakes a task at a deadline, unless dropped first.
#[derive(Debug)]
pub struct Wakeup((Instant, u64));

impl Wakeup {
    /// Fails if the thread cannot start.
    pub fn set(deadline: Instant, waker: Waker) -> Result<Self> {
        let mut wakeups = WAKEUPS.lock();
        if !wakeups.has_thread {
            super::threads::thread_named("natptr-timer").spawn(wake_when_due).map_err(|cause| {
                Error::caused(ErrorKind::Os, "cannot start the timer thread", cause)
            })?;
            wakeups.has_thread = true;
        }
        wakeups.last_number += 1;
        let key = (deadline, wakeups.last_number);
        if wakeups.wakers.keys().next().is_none_or(|&first| key < first) {
            EARLIER_WAKEUP.notify_one();
        }
        wakeups.wakers.insert(key, waker);
        Ok(Self(key))
    }
}

impl Drop for Wakeup {
    fn drop(&mut self) {
        // Dropping a waker runs user code, so unlock first.
        let waker = WAKEUPS.lock().wakers.remove(&self.0);
        drop(waker);
    }
}

fn wake_when_due() {
    let mut wakeups = WAKEUPS.lock();
    loop {
        let now = Instant::now();
        match wakeups.wakers.first_entry() {
            Some(first) if first.key().0 <= now => {
                let waker = first.remove();
                drop(wakeups);
                report(contain("a waker", || waker.wake()));
                wakeups = WAKEUPS.lock();
            }
            first => {
                let pause = first.map(|first| first.key().0 - now);
                wakeups =
                    unpoisoned(EARLIER_WAKEUP.wait_timeout(wakeups, pause.unwrap_or(LINGER))).0;
                if pause.is_none() && wakeups.wakers.is_empty() {
                    wakeups.has_thread = false;
                    return;
                }
            }
        }
    }
}
