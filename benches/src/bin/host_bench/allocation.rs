//! The rows about allocating and freeing.

use std::hint::black_box;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use natptr::prelude::*;
use natptr_benches::{Race, Results, timed};

use crate::allocators::*;

const BURST: usize = 256;
const LIMIT: u64 = 64 << 20;

/// A loop of its own, since a closure would be inlined for some allocators and called for others.
fn pairs<A: Allocator>(allocator: &A, bytes: usize, count: u64) -> Duration {
    let start = Instant::now();
    for _ in 0..count {
        let allocation = allocator.allocate(black_box(bytes));
        black_box(&allocation);
        allocator.free(allocation);
    }
    start.elapsed()
}

/// Bursts that are freed in the order of their allocation.
fn bursts<A: Allocator>(allocator: &A, count: u64) -> Duration {
    let mut allocations = Vec::with_capacity(BURST);
    timed(count, || {
        allocations.extend((0..BURST).map(|_| allocator.allocate(black_box(64))));
        black_box(&mut allocations).drain(..).for_each(|allocation| allocator.free(allocation));
    })
}

/// The same, with another thread freeing.
fn handed_over<A: Allocator>(allocator: &A, count: u64) -> Duration {
    let (sender, receiver) = mpsc::sync_channel::<Vec<A::Allocation>>(16);
    let start = Instant::now();
    thread::scope(|threads| {
        threads.spawn(move || {
            receiver.into_iter().flatten().for_each(|allocation| allocator.free(allocation))
        });
        for _ in 0..count {
            sender.send((0..BURST).map(|_| allocator.allocate(black_box(64))).collect()).unwrap();
        }
        drop(sender);
    });
    start.elapsed()
}

/// The mean of the threads' own times, when all run at once.
fn on_threads<A: Allocator>(allocator: &A, thread_count: usize, count: u64) -> Duration {
    let start = Barrier::new(thread_count);
    let work = || {
        pairs(allocator, 64, 1000);
        start.wait();
        pairs(allocator, 64, count)
    };
    thread::scope(|threads| {
        let running: Vec<_> = (0..thread_count).map(|_| threads.spawn(work)).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).sum::<Duration>()
            / thread_count as u32
    })
}

/// Before the process has had a second thread, glibc's `calloc` takes no lock.
pub fn without_threads(results: &mut Results) {
    let mut race = Race::default();
    race.add("threadless/natptr", |count| pairs(&Natptr, 64, count));
    race.add("threadless/calloc", |count| pairs(&Libc::<true>, 64, count));
    race.run(results);
}

pub fn one_at_a_time(results: &mut Results) {
    for bytes in [64, 4096] {
        let (arrow, name) = (Arrow::default(), |peer| format!("{bytes}/{peer}"));
        let mut race = Race::default();
        race.add(name("natptr"), |count| pairs(&Natptr, bytes, count));
        race.add(name("calloc"), |count| pairs(&Libc::<true>, bytes, count));
        race.add(name("malloc and memset"), |count| pairs(&Libc::<false>, bytes, count));
        race.add(name("mimalloc"), |count| pairs(&MIMALLOC, bytes, count));
        race.add(name("jemalloc"), |count| pairs(&JEMALLOC, bytes, count));
        race.add(name("Vec"), |count| pairs(&Owned(|bytes| vec![0u8; bytes]), bytes, count));
        race.add(name("Arc<[u8]>"), |count| pairs(&Owned(arc_slice), bytes, count));
        race.add(name("bytes"), |count| {
            pairs(&Owned(|bytes| bytes::BytesMut::zeroed(bytes).freeze()), bytes, count)
        });
        race.add(name("arrow with its pool"), |count| pairs(&arrow, bytes, count));
        #[cfg(feature = "datafusion")]
        race.add(name("DataFusion"), |count| {
            pairs(&DataFusion::with_limit(LIMIT as usize), bytes, count)
        });
        race.run(results);
    }
}

pub fn with_options(results: &mut Results) {
    let levels = ["service", "tenant", "request"].iter().fold(Budget::root(), |parent, name| {
        let child = parent.child(name);
        child.set_limit(Some(LIMIT));
        child
    });
    let mut race = Race::default();
    race.add("deep/natptr", |count| pairs(&levels, 64, count));
    race.add("deep/the root budget", |count| pairs(&Natptr, 64, count));
    race.add("sites/natptr", |count| {
        natptr::set_track_call_sites(true);
        let time = pairs(&Natptr, 64, count);
        natptr::set_track_call_sites(false);
        time
    });
    race.add("sites/call sites off", |count| pairs(&Natptr, 64, count));
    race.add("scope/natptr", |count| {
        timed(count, || {
            let _scope = PointerScope::open();
            (0..100).for_each(|_| drop(black_box(Natptr.allocate(black_box(64)))));
        })
    });
    race.run(results);
}

pub fn in_bursts(results: &mut Results) {
    let mut race = Race::per_item(BURST);
    race.add("bursts/natptr", |count| bursts(&Natptr, count));
    race.add("handed over/natptr", |count| handed_over(&Natptr, count));
    #[cfg(feature = "datafusion")]
    {
        let pool = || DataFusion::with_limit(LIMIT as usize);
        race.add("bursts/DataFusion", move |count| bursts(&pool(), count));
        race.add("handed over/DataFusion", move |count| handed_over(&pool(), count));
    }
    race.run(results);
}

pub fn near_the_limit(results: &mut Results) {
    let nearly_full = Budget::root().child("nearly full");
    nearly_full.set_limit(Some(LIMIT));
    let _ballast = nearly_full.reserve(MemoryKind::Host, LIMIT / 100 * 99).unwrap();
    let mut race = Race::default();
    race.add("nearly full/natptr", |count| pairs(&nearly_full, 64, count));
    #[cfg(feature = "datafusion")]
    race.add("nearly full/DataFusion", |count| {
        let pool = DataFusion::with_limit(LIMIT as usize);
        pool.0.grow(LIMIT as usize / 100 * 99);
        pairs(&pool, 64, count)
    });
    race.run(results);
}

pub fn on_many_threads(results: &mut Results) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    for threads in [2, 16].into_iter().filter(|&threads| threads <= cores) {
        let name = |peer| format!("{threads} threads/{peer}");
        let mut race = Race::default();
        race.add(name("natptr"), |count| on_threads(&Natptr, threads, count));
        race.add(name("one thread"), |count| on_threads(&Natptr, 1, count));
        race.add(name("calloc"), |count| on_threads(&Libc::<true>, threads, count));
        race.add(name("calloc on one thread"), |count| on_threads(&Libc::<true>, 1, count));
        race.run(results);
    }
}

/// What the C heap holds for each live allocation beyond its payload, the heap's own headers included.
pub fn bookkeeping_bytes(payload: usize) -> f64 {
    const LIVE: usize = 100_000;
    // SAFETY: `mallinfo2` has no preconditions.
    let held = || unsafe { libc::mallinfo2().uordblks + libc::mallinfo2().hblkhd };
    let mut allocations = Vec::with_capacity(LIVE);
    let before = held();
    allocations.extend((0..LIVE).map(|_| Natptr.allocate(payload)));
    (held() - before) as f64 / black_box(&allocations).len() as f64 - payload as f64
}
