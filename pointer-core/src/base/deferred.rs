//! The deallocator thread, which runs the frees that may block.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Condvar, MutexGuard};

use crate::base::faults::{contain, report};
use crate::base::fork::Global;

type Job = Box<dyn FnOnce() + Send>;

struct Queue {
    jobs: VecDeque<Job>,
    /// Jobs are numbered in queue order, so that a drain can ignore later ones.
    next_to_start: u64,
    running: Vec<u64>,
    has_thread: bool,
    interrupted: bool,
}

static QUEUE: Global<Queue> = Global::new(
    Queue {
        jobs: VecDeque::new(),
        next_to_start: 0,
        running: Vec::new(),
        has_thread: false,
        interrupted: false,
    },
    |queue| {
        queue.running.clear();
        queue.has_thread = false;
    },
);
static JOB_QUEUED: Condvar = Condvar::new();
static JOB_DONE: Condvar = Condvar::new();

thread_local! {
    /// How many jobs this thread is inside of.
    static NESTING: Cell<u32> = const { Cell::new(0) };
}

impl Queue {
    /// Starts the thread if need be, and says whether it takes jobs.
    fn start_thread(&mut self) -> bool {
        if !self.has_thread && !self.interrupted {
            let builder = std::thread::Builder::new().name("natptr-dealloc".into());
            self.has_thread = builder.spawn(serve).is_ok();
        }
        self.has_thread && !self.interrupted
    }
}

/// Whether [`defer`] would hand a job to the deallocator thread.
pub(crate) fn can_defer() -> bool {
    QUEUE.lock().start_thread()
}

/// Runs `job` on the deallocator thread, or in place if there is none to be had.
pub fn defer(job: impl FnOnce() + Send + 'static) {
    let mut queue = QUEUE.lock();
    if queue.start_thread() {
        queue.jobs.push_back(Box::new(job));
        JOB_QUEUED.notify_one();
    } else {
        drop(queue);
        report(contain("a deferred free", job));
    }
}

/// Finishes every free that was deferred before this call.
///
/// Called from inside a deferred free, it runs the queued ones and waits for no other. Called from
/// one of those in turn, it does nothing, so that the stack stays shallow.
#[doc(alias = "deallocateReferences")]
pub fn deallocate_references() {
    let mut queue = QUEUE.lock();
    let end = queue.next_to_start + queue.jobs.len() as u64;
    while NESTING.get() < 2 && queue.next_to_start < end {
        queue = run_next(queue);
    }
    while NESTING.get() == 0 && queue.running.iter().any(|&number| number < end) {
        queue = QUEUE.wait(&JOB_DONE, queue);
    }
}

/// Ends the deallocator thread for good, after finishing its work. Later frees run in place.
#[doc(alias = "interruptDeallocatorThread")]
pub fn interrupt_deallocator_thread() {
    QUEUE.lock().interrupted = true;
    JOB_QUEUED.notify_one();
    deallocate_references();
}

fn serve() {
    let mut queue = QUEUE.lock();
    while !queue.interrupted {
        queue = match queue.jobs.is_empty() {
            true => QUEUE.wait(&JOB_QUEUED, queue),
            false => run_next(queue),
        };
    }
}

fn run_next(mut queue: MutexGuard<'static, Queue>) -> MutexGuard<'static, Queue> {
    let Some(job) = queue.jobs.pop_front() else { return queue };
    let number = queue.next_to_start;
    queue.next_to_start += 1;
    queue.running.push(number);
    drop(queue);

    NESTING.set(NESTING.get() + 1);
    report(contain("a deferred free", job));
    NESTING.set(NESTING.get() - 1);

    let mut queue = QUEUE.lock();
    queue.running.retain(|&other| other != number);
    JOB_DONE.notify_all();
    queue
}
