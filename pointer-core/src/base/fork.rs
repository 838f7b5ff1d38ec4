//! Keeps the runtime usable in the child of a `fork`.
//!
//! The child has only the forking thread, so a lock that another thread held would stay locked for
//! good. Every process-wide lock is therefore taken just before a fork and dropped just after.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};

use crate::base::sync::{lock, unpoisoned};
use crate::base::threads::on_fork;

/// Drops the locks that [`Freeze::freeze`] took. Its argument says whether this is the child.
pub(crate) type Thaw = Box<dyn FnOnce(bool)>;

/// Process-wide state whose locks are taken around a fork. No other code holds the locks of two such
/// states at once, so the order in which they are taken does not matter, but for the innermost.
pub(crate) trait Freeze: Sync {
    fn freeze(&'static self) -> Thaw;

    /// Whether the allocator takes this lock, which it may do under any other.
    fn is_innermost(&self) -> bool {
        false
    }
}

static PROTECTED: Mutex<Vec<&'static dyn Freeze>> = Mutex::new(Vec::new());

/// Copies memory that the kernel would leave shared. It runs once all states are frozen, since they
/// may lie in that memory, and its thaw runs before any of theirs.
static COPY_LAST: OnceLock<fn() -> Thaw> = OnceLock::new();

/// The caller has used a [`Global`], so the handlers are in place.
#[cfg(all(target_os = "linux", feature = "overflow"))]
pub(crate) fn copy_last(copy: fn() -> Thaw) {
    _ = COPY_LAST.set(copy);
}

/// Whether this thread is in a `fork`, where it has the locks of all states.
pub(crate) fn is_forking() -> bool {
    IS_FORKING.get()
}

thread_local! {
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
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
            protected.sort_unstable_by_key(|state| state.is_innermost());
        }
    }
}

extern "C" fn before() {
    let _ = FROZEN.try_with(|frozen| {
        if !frozen.borrow().is_empty() {
            return;
        }
        IS_FORKING.set(true);
        let protected = lock!(PROTECTED);
        let mut thaws: Vec<Thaw> = protected.iter().map(|state| state.freeze()).collect();
        thaws.push(Box::new(move |_| drop(protected)));
        thaws.splice(..0, COPY_LAST.get().map(|copy| copy()));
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
    IS_FORKING.set(false);
}

/// A static mutex that a fork never leaves locked.
#[allow(missing_debug_implementations)]
pub struct Global<T> {
    value: Mutex<T>,
    reset_in_child: fn(&mut T),
    enrolment: Enrolment,
    is_innermost: bool,
}

impl<T: Send> Global<T> {
    /// `reset_in_child` forgets whatever belongs to the parent's threads.
    pub const fn new(value: T, reset_in_child: fn(&mut T)) -> Self {
        Self {
            value: Mutex::new(value),
            reset_in_child,
            enrolment: Enrolment::new(),
            is_innermost: false,
        }
    }

    /// The one lock that the allocator takes.
    pub(crate) const fn innermost(value: T) -> Self {
        let enrolment = Enrolment::new();
        Self { value: Mutex::new(value), reset_in_child: |_| {}, enrolment, is_innermost: true }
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

    fn is_innermost(&self) -> bool {
        self.is_innermost
    }
}
