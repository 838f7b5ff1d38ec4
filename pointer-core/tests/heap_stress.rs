//! Threads that resize and free each other's heap blocks, while budgets end and are read.
//!
//! The sanitizers bring their own `malloc`, so this charges the Rust heap only.

use std::sync::{Arc, Mutex};
use std::thread;

use fastrand::Rng;
use pointer_core::extend::service::Observed;
use pointer_core::heap::BudgetAllocator;
use pointer_core::*;

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);

const THREADS: u64 = 4;
const STEPS: usize = 20_000;
const LIMIT: u64 = 100 << 10;

type Slots = [Mutex<Vec<u8>>; 8];

/// Reads each budget as a snapshot does, and returns how many there are.
fn read_tree(tenant: &Budget) -> usize {
    let top = Observed::new(tenant);
    top.without_loans(|| top.subtree().iter().map(|it| (it.holders().count(), it.heaps())).count())
}

fn work(tenant: &Budget, slots: &Slots, seed: u64) {
    let (mut rng, mut own, mut request) = (Rng::with_seed(seed), Vec::new(), tenant.child("first"));
    for _ in 0..STEPS {
        let _entered = request.enter();
        let len = rng.choice([1, 24, 511, 512, 4095, 4096, 40_000]).unwrap();
        match rng.u8(..16) {
            0..=3 => own = vec![rng.u8(..); len],
            4..=6 => {
                own.resize(len, own.first().copied().unwrap_or(0));
                own.shrink_to_fit();
            }
            // It never blocks, which a sanitizer could not follow into `std`.
            7..=10 => {
                let slot = slots[rng.usize(..slots.len())].try_lock();
                slot.into_iter().for_each(|mut slot| std::mem::swap(&mut *slot, &mut own));
            }
            11 | 12 => request = tenant.child("request"),
            13 => _ = request.check(),
            14 => _ = BytePointer::new(len),
            _ if rng.u8(..16) == 0 => assert!(read_tree(tenant) > 1),
            _ => assert_eq!(own.first(), own.last()),
        }
    }
}

#[test]
fn blocks_stay_whole_and_the_totals_are_right_in_the_end() {
    #[cfg(feature = "stacks")]
    set_stack_sampling(Some(1 << 20));
    let tenant = Budget::root().child("tenant");
    tenant.set_limit(Some(LIMIT));
    let slots = Arc::new(Slots::default());
    let spawn = |seed| {
        let (tenant, slots) = (tenant.clone(), Arc::clone(&slots));
        thread::spawn(move || work(&tenant, &slots, seed))
    };
    let threads: Vec<_> = (0..THREADS).map(spawn).collect();
    threads.into_iter().for_each(|thread| thread.join().unwrap());

    let kept: usize = slots.iter().map(|slot| slot.lock().unwrap().capacity()).sum();
    assert_eq!(tenant.used_bytes(), kept as u64);
    assert!(tenant.usage(MemoryKind::Host).refusals() > 0);
    drop(slots);
    assert_eq!((tenant.used_bytes(), read_tree(&tenant)), (0, 1));
}
