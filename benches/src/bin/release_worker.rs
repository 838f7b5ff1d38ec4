//! The work of the rows against the first release. `benches/run` builds this file on both, so it
//! uses nothing but that release's API. It answers each line `WORK COUNT` with nanoseconds.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use natptr::IntPointer;

/// Fewer calls than any block needs to turn hot.
const COLD_CALLS: u64 = 500;

#[inline(always)]
fn timed(count: u64, mut work: impl FnMut()) -> Duration {
    let start = Instant::now();
    (0..count).for_each(|_| work());
    start.elapsed()
}

fn new() -> IntPointer {
    IntPointer::new(black_box(16)).unwrap()
}

#[inline(never)]
fn calls_and_a_guard(pointer: &IntPointer, calls: u64) {
    (0..calls).for_each(|_| _ = black_box(black_box(pointer).get(black_box(7)).unwrap()));
    drop(black_box(pointer.write().unwrap()));
}

/// Cooling a block costs the most while another core runs a thread of the process.
fn beside_a_busy_thread(work: impl FnOnce() -> Duration) -> Duration {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Relaxed) {
                std::hint::spin_loop();
            }
        });
        let time = work();
        is_done.store(true, Relaxed);
        time
    })
}

fn main() {
    // glibc takes a shorter path in a process that never had a second thread.
    std::thread::spawn(|| ()).join().unwrap();
    let pointer = new();
    // A thread that has used a hot block has a little more to check on all others.
    calls_and_a_guard(&new(), 100_000);
    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        let (work, count) = line.rsplit_once(' ').unwrap();
        let count: u64 = count.parse().unwrap();
        let time = match work {
            "allocate" => timed(count, || _ = black_box(&new())),
            "first access" => timed(count, || _ = black_box(&new()).put(black_box(7), 1).unwrap()),
            "cold get" => timed(count, || calls_and_a_guard(&pointer, COLD_CALLS)),
            "guard" => timed(count, || _ = black_box(&black_box(&pointer).write().unwrap())),
            "release" => timed(count, || black_box(&mut new()).deallocate()),
            turns => {
                let calls = turns.strip_prefix("turns of ").unwrap().parse().unwrap();
                beside_a_busy_thread(|| timed(count, || calls_and_a_guard(&pointer, calls)))
            }
        };
        println!("{}", time.as_nanos());
    }
}
