//! The deallocator thread, which runs the frees that may have to wait.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Condvar, MutexGuard};

use crate::base::faults::{contain, report};
use crate::base::fork::Global;

type Job = Box<dyn FnOnce() + Send>;

/// The deferred frees that have not finished.
struct Backlog {
    jobs: VecDeque<Job>,
    /// The number of the first of `jobs`. Jobs are numbered in the order in which they were
    /// deferred, so that [`deallocate_references`] can ignore those deferred after its call.
    next_to_start: u64,
    /// The numbers of the jobs that have started and not finished.
    running: Vec<u64>,
    has_thread: bool,
    interrupted: bool,
}

static BACKLOG: Global<Backlog> = Global::new(
    Backlog {
        jobs: VecDeque::new(),
        next_to_start: 0,
        running: Vec::new(),
        has_thread: false,
        interrupted: false,
    },
    |backlog| {
        backlog.running.clear();
        backlog.has_thread = false;
    },
);
static JOB_ADDED: Condvar = Condvar::new();
static JOB_DONE: Condvar = Condvar::new();

thread_local! {
    /// How many jobs are running on this thread's stack. A job can run others through
    /// [`deallocate_references`].
    static NESTING: Cell<u32> = const { Cell::new(0) };
}

impl Backlog {
    /// Starts the thread if need be, and says whether it takes jobs.
    fn start_thread(&mut self) -> bool {
        if !self.has_thread && !self.interrupted {
            let builder = super::threads::thread_named("natptr-dealloc");
            self.has_thread = builder.spawn(serve).is_ok();
        }
        self.has_thread && !self.interrupted
    }
}

/// Whether [`defer`] would hand a job to the deallocator thread.
pub(crate) fn can_defer() -> bool {
    BACKLOG.lock().start_thread()
}

/// Runs `job` on the deallocator thread. If that thread cannot start or was interrupted, runs `job`
/// at once.
pub fn defer(job: impl FnOnce() + Send + 'static) {
    let mut backlog = BACKLOG.lock();
    if backlog.start_thread() {
        backlog.jobs.push_back(Box::new(job));
        JOB_ADDED.notify_one();
    } else {
        drop(backlog);
        report(contain("a deferred free", job));
    }
}

/// Finishes every free that was deferred before this call.
///
/// If a deferred free calls this function, it runs the frees that have not started, but does not
/// wait for those that are running. If one of those frees calls it in turn, it does nothing, so
/// that the stack stays shallow.
#[doc(alias = "deallocateReferences")]
pub fn deallocate_references() {
    let mut backlog = BACKLOG.lock();
    let end = backlog.next_to_start + backlog.jobs.len() as u64;
    while NESTING.get() < 2 && backlog.next_to_start < end {
        backlog = run_next(backlog);
    }
    while NESTING.get() == 0 && backlog.running.iter().any(|&number| number < end) {
        backlog = BACKLOG.wait(&JOB_DONE, backlog);
    }
}

/// Finishes the deferred frees, and ends the deallocator thread for good. Later frees run inside
/// the releasing call.
#[doc(alias = "interruptDeallocatorThread")]
pub fn interrupt_deallocator_thread() {
    BACKLOG.lock().interrupted = true;
    JOB_ADDED.notify_one();
    deallocate_references();
}

fn serve() {
    let mut backlog = BACKLOG.lock();
    while !backlog.interrupted {
        backlog = match backlog.jobs.is_empty() {
            true => BACKLOG.wait(&JOB_ADDED, backlog),
            false => run_next(backlog),
        };
    }
}

fn run_next(mut backlog: MutexGuard<'static, Backlog>) -> MutexGuard<'static, Backlog> {
    let Some(job) = backlog.jobs.pop_front() else { return backlog };
    let number = backlog.next_to_start;
    backlog.next_to_start += 1;
    backlog.running.push(number);
    drop(backlog);

    NESTING.set(NESTING.get() + 1);
    report(contain("a deferred free", job));
    NESTING.set(NESTING.get() - 1);

    let mut backlog = BACKLOG.lock();
    backlog.running.retain(|&other| other != number);
    JOB_DONE.notify_all();
    backlog
}
