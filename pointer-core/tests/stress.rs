//! Threads that share pointers, a scope and a tight budget, and pull memory from under each other.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use pointer_core::*;

const THREADS: u64 = 4;
const STEPS: usize = 60_000;
const LIMIT: u64 = 16 << 10;
/// Every write sets this many leading words to one value, so a torn one shows.
const WORDS: usize = 4;

/// Relaxed, so that it orders nothing that the library fails to.
static FOREIGN_BLOCKS: AtomicU64 = AtomicU64::new(0);

struct Shared {
    places: [Mutex<LongPointer>; 4],
    table: PointerPointer,
    counter: LongPointer,
    scope: ScopeHandle,
    budget: Budget,
}

impl Shared {
    /// Swaps with a place. It never sleeps, which a sanitizer could not follow into `std`.
    fn exchange(&self, rng: &mut Rng, own: &mut LongPointer) {
        if let Ok(mut place) = self.places[rng.usize(..self.places.len())].try_lock() {
            *own = std::mem::replace(&mut place, own.clone());
        }
    }
}

fn foreign(may_block: bool) -> Result<LongPointer> {
    let mut words = vec![0_i64; WORDS];
    FOREIGN_BLOCKS.fetch_add(1, Relaxed);
    let mut bare = LongPointer::from_ptr(words.as_mut_ptr());
    bare.set_capacity(WORDS);
    let free = move || {
        assert_whole(&words);
        FOREIGN_BLOCKS.fetch_sub(1, Relaxed);
    };
    let make = if may_block { CustomDeallocator::blocking } else { CustomDeallocator::new };
    // SAFETY: the words live in the deallocator, which reads them only when it runs.
    unsafe { bare.with_deallocator(make(free)) }
}

fn assert_whole(words: &[i64]) {
    assert!(words[..WORDS].iter().all(|&word| word == words[0]), "torn: {words:?}");
}

/// One random operation. It returns how much it added to the shared counter.
fn step(
    shared: &Shared,
    tenant: &Budget,
    own: &mut [LongPointer; 2],
    rng: &mut Rng,
) -> Result<i64> {
    own.swap(0, rng.usize(..2));
    let ([pointer, other], len) = (own, rng.choice([WORDS, 32, 33, 500]).unwrap());
    match rng.u8(..40) {
        0..=3 => *pointer = LongPointer::new(len)?,
        4 => *pointer = foreign(rng.bool())?,
        5 => *pointer = LongPointer::new_in_timeout(len, tenant, Duration::from_micros(200))?,
        6..=11 => shared.exchange(rng, pointer),
        12..=15 => _ = pointer.put_slice(&[rng.i64(..); WORDS])?,
        16..=18 => {
            let mut words = [0; WORDS];
            pointer.get_slice(&mut words)?;
            assert_whole(&words);
        }
        19 | 20 => {
            let guard = pointer.read()?;
            let first = guard.first().copied();
            thread::yield_now();
            assert_eq!(guard.first().copied(), first);
        }
        21 | 22 => pointer.write_owned()?.fill(rng.i64(..)),
        23 | 24 => _ = memcpy(pointer, other, 8 * WORDS)?,
        25 => pointer.retain_reference().close(),
        26 => pointer.deallocate(),
        27 => pointer.move_to(tenant)?,
        28 => _ = shared.scope.attach(pointer)?,
        29 => shared.scope.close(),
        30 => _ = shared.table.put(rng.usize(..2), pointer)?,
        31 => *pointer = shared.table.get_as(rng.usize(..2))?,
        32 => {
            let _scope = PointerScope::open();
            shared.exchange(rng, &mut LongPointer::new(len)?);
        }
        33 => tenant.child("request").reserve(MemoryKind::Host, 100)?.grow(len as u64)?,
        34 if rng.u8(..8) == 0 => assert!(shared.budget.used_bytes() <= LIMIT),
        _ => {
            shared.counter.write()?[0] += 1;
            return Ok(1);
        }
    }
    Ok(0)
}

fn work(shared: &Shared, seed: u64) -> i64 {
    let (mut rng, mut own) = (Rng::with_seed(seed), Default::default());
    let tenant = shared.budget.child("tenant");
    let _entered = tenant.enter();
    let increments = (0..STEPS).map(|_| {
        step(shared, &tenant, &mut own, &mut rng).unwrap_or_else(|error| {
            use ErrorKind::*;
            let expected = [Released, NullPointer, Borrowed, LimitExceeded, TimedOut];
            assert!(expected.contains(&error.kind()), "{error:?}");
            0
        })
    });
    increments.sum()
}

#[test]
fn threads_never_see_torn_or_freed_memory_and_the_totals_return_to_zero() -> Result<()> {
    let budget = Budget::root().child("stress");
    budget.set_limit(Some(LIMIT));
    let shared = Arc::new(Shared {
        places: Default::default(),
        table: PointerPointer::new(2)?,
        counter: LongPointer::new(1)?,
        scope: PointerScope::open().handle(),
        budget: budget.clone(),
    });
    let scope = shared.scope.clone();
    let reclaimer = budget.add_reclaimer(move |_| {
        scope.deallocate();
        0
    });
    let spawn = |seed| {
        let shared = Arc::clone(&shared);
        thread::spawn(move || work(&shared, seed))
    };
    let threads: Vec<_> = (0..THREADS).map(spawn).collect();
    let increments: i64 = threads.into_iter().map(|thread| thread.join().unwrap()).sum();

    assert_eq!(shared.counter.get(0)?, increments);
    let usage = budget.usage(MemoryKind::Host);
    assert!(usage.peak_bytes() <= LIMIT && usage.refusals() > 0, "{usage:?}");
    drop((shared, reclaimer));
    interrupt_deallocator_thread();
    assert_eq!((total_bytes(), total_count(), FOREIGN_BLOCKS.load(Relaxed)), (0, 0, 0));
    assert!(take_faults().is_empty());
    BytePointer::new_in(LIMIT as usize, &budget).map(drop)
}
