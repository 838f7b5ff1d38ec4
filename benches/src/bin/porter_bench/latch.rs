//! The latch under contention, against a mutex around the same work.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use natptr::BytePointer;
use natptr_benches::Results;

const THREADS: usize = 2000;

pub fn race(results: &mut Results) {
    let (pointer, mutex) = (BytePointer::new(1 << 20).unwrap(), Mutex::new(vec![0_u8; 1 << 20]));
    let own = slowest_beside(|| _ = pointer.fill(1), || _ = black_box(pointer.get(0)));
    let other = slowest_beside(
        || mutex.lock().unwrap().fill(1),
        || _ = black_box(mutex.lock().unwrap()[0]),
    );
    print(results, "The slowest of 200 `get`s beside a loop of 1 MiB fills", own, other);

    let bytes = &[1; 4096];
    let own = processor_time_of_crowd(|| _ = pointer.put_slice(bytes));
    let other = processor_time_of_crowd(|| mutex.lock().unwrap()[..4096].copy_from_slice(bytes));
    print(results, "Processor time of 2,000 threads that copy to one block", own, other);
}

fn print(results: &mut Results, title: &str, own: Duration, mutex: Duration) {
    // Either figure moves by half from run to run.
    let ratio = own.as_secs_f64() / mutex.as_secs_f64();
    let verdict = results.verdict(Some(ratio <= 2.0));
    println!("| {title} | {own:.1?} | a mutex | {mutex:.1?} | {ratio:.2}x | ≤ 2x | {verdict} |");
}

fn slowest_beside(long: impl Fn() + Sync, short: impl Fn()) -> Duration {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Relaxed) {
                long();
            }
        });
        let time = |_| {
            std::thread::sleep(Duration::from_millis(1));
            let start = Instant::now();
            short();
            start.elapsed()
        };
        let slowest = (0..200).map(time).max().unwrap();
        is_done.store(true, Relaxed);
        slowest
    })
}

fn processor_time_of_crowd(call: impl Fn() + Sync) -> Duration {
    let spent = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    let (before, start) = (spent(), Barrier::new(THREADS));
    std::thread::scope(|threads| {
        for _ in 0..THREADS {
            threads.spawn(|| {
                start.wait();
                (0..2000).for_each(|_| call());
            });
        }
    });
    spent() - before
}
