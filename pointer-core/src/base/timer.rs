//! A timer thread that wakes async tasks at their deadlines, whatever their executor.

use std::collections::BTreeMap;
use std::sync::Condvar;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::faults::{contain, report};
use crate::base::fork::Global;
use crate::base::sync::unpoisoned;

/// The thread ends after this long without an alarm. The next alarm starts a new one.
const LINGER: Duration = Duration::from_secs(5);

struct Alarms {
    wakers: BTreeMap<(Instant, u64), Waker>,
    last_number: u64,
    has_thread: bool,
}

static ALARMS: Global<Alarms> =
    Global::new(Alarms { wakers: BTreeMap::new(), last_number: 0, has_thread: false }, |alarms| {
        std::mem::forget(std::mem::take(&mut alarms.wakers));
        alarms.has_thread = false;
    });
static EARLIER_ALARM: Condvar = Condvar::new();

/// Wakes a task at a deadline, unless dropped first.
pub(crate) struct Alarm((Instant, u64));

impl Alarm {
    pub(crate) fn set(deadline: Instant, waker: Waker) -> Result<Self> {
        let mut alarms = ALARMS.lock();
        if !alarms.has_thread {
            std::thread::Builder::new().name("natptr-timer".into()).spawn(ring).map_err(
                |cause| Error::caused(ErrorKind::Os, "cannot start the timer thread", cause),
            )?;
            alarms.has_thread = true;
        }
        alarms.last_number += 1;
        let key = (deadline, alarms.last_number);
        if alarms.wakers.keys().next().is_none_or(|&first| key < first) {
            EARLIER_ALARM.notify_one();
        }
        alarms.wakers.insert(key, waker);
        Ok(Self(key))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // Dropping a waker runs user code, so unlock first.
        let waker = ALARMS.lock().wakers.remove(&self.0);
        drop(waker);
    }
}

fn ring() {
    let mut alarms = ALARMS.lock();
    loop {
        let now = Instant::now();
        match alarms.wakers.first_entry() {
            Some(first) if first.key().0 <= now => {
                let waker = first.remove();
                drop(alarms);
                report(contain("a waker", || waker.wake()));
                alarms = ALARMS.lock();
            }
            first => {
                let pause = first.map(|first| first.key().0 - now);
                alarms = unpoisoned(EARLIER_ALARM.wait_timeout(alarms, pause.unwrap_or(LINGER))).0;
                if pause.is_none() && alarms.wakers.is_empty() {
                    alarms.has_thread = false;
                    return;
                }
            }
        }
    }
}
