//! Keeps the runtime usable in the child of a `fork`.
//!
//! The child has only the forking thread, so a lock that another thread held would stay locked for
//! good. Every process-wide lock is therefore taken just before a fork and dropped just after.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Condvar, Mutex, MutexGuard};

use crate::base::sync::{lock, unpoisoned};
use crate::base::threads::on_fork;

/// Drops the locks that [`Freeze::freeze`] took. Its argument says whether this is the child.
pub(crate) type Thaw = Box<dyn FnOnce(bool)>;

/// Process-wide state whose locks are taken around a fork. No other code holds the locks of two such
/// states at once, so the order in which they are taken does not matter.
pub(crate) trait Freeze: Sync {
    fn freeze(&'static self) -> Thaw;
}

static PROTECTED: Mutex<Vec<&'static dyn Freeze>> = Mutex::new(Vec::new());

thread_local! {
    static FROZEN: RefCell<Vec<Thaw>> = const { RefCell::new(Vec::new()) };
}

/// Adds one state to those that a fork freezes. Use it before the state's lock is first taken.
pub(crate) struct Enrolment(AtomicBool);

impl Enrolment {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub(crate) fn ensure(&self, state: &'static dyn Freeze) {
        if !self.0.load(Relaxed) {
            self.enrol(state);
        }
    }

    #[cold]
    fn enrol(&self, state: &'static dyn Freeze) {
        // The handlers are added before any lock is taken, or a fork could copy that lock while it
        // is held. Threads that race here each add the handlers. That is harmless, since a handler
        // does nothing when it is called twice for one fork.
        static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);
        if !HAS_HANDLERS.load(Acquire) {
            on_fork(before, in_parent, in_child);
            HAS_HANDLERS.store(true, Release);
        }
        let mut protected = lock!(PROTECTED);
        if !self.0.swap(true, Relaxed) {
            // Growing later would charge the list to whichever budget is current then.
            if protected.is_empty() {
                protected.reserve(32);
            }
            protected.push(state);
        }
    }
}

extern "C" fn before() {
    let _ = FROZEN.try_with(|frozen| {
        if !frozen.borrow().is_empty() {
            return;
        }
        let protected = lock!(PROTECTED);
        let mut thaws: Vec<Thaw> = protected.iter().map(|state| state.freeze()).collect();
        thaws.push(Box::new(move |_| drop(protected)));
        frozen.replace(thaws);
    });
}

extern "C" fn in_parent() {
    thaw_all(false);
}

extern "C" fn in_child() {
    thaw_all(true);
}

fn thaw_all(is_child: bool) {
    for thaw in FROZEN.try_with(RefCell::take).unwrap_or_default() {
        thaw(is_child);
    }
}

/// A static mutex that a fork never leaves locked.
#[allow(missing_debug_implementations)]
pub struct Global<T> {
    value: Mutex<T>,
    reset_in_child: fn(&mut T),
    enrolment: Enrolment,
}

impl<T: Send> Global<T> {
    /// `reset_in_child` forgets whatever belongs to the parent's threads.
    pub const fn new(value: T, reset_in_child: fn(&mut T)) -> Self {
        Self { value: Mutex::new(value), reset_in_child, enrolment: Enrolment::new() }
    }

    /// Waits for the lock.
    pub fn lock(&'static self) -> MutexGuard<'static, T> {
        self.enrolment.ensure(self);
        lock!(self.value)
    }

    /// `None` while another thread has the lock.
    pub(crate) fn try_lock(&'static self) -> Option<MutexGuard<'static, T>> {
        self.enrolment.ensure(self);
        self.value.try_lock().ok()
    }

    /// Waits for `signal`, which may also end for no reason.
    pub(crate) fn wait(
        &'static self,
        signal: &Condvar,
        locked: MutexGuard<'static, T>,
    ) -> MutexGuard<'static, T> {
        if cfg!(tsan) {
            // ThreadSanitizer cannot see the synchronisation inside `Condvar::wait`.
            drop(locked);
            std::thread::sleep(std::time::Duration::from_micros(50));
            return self.lock();
        }
        unpoisoned(signal.wait(locked))
    }
}

impl<T: Send> Freeze for Global<T> {
    fn freeze(&'static self) -> Thaw {
        let mut value = lock!(self.value);
        Box::new(move |is_child| {
            if is_child {
                (self.reset_in_child)(&mut value);
            }
        })
    }
}
