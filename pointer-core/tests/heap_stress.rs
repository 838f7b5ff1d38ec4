//! Threads that resize and free each other's heap allocations, while budgets end and are read.

use std::sync::{Arc, Mutex};
use std::thread;

use fastrand::Rng;
use pointer_core::extend::service::Observed;
use pointer_core::heap::BudgetAllocator;
use pointer_core::*;

#[global_allocator]
static HEAP: BudgetAllocator = BudgetAllocator::new(std::alloc::System);
charge_malloc!();

const THREADS: u64 = 4;
const STEPS: usize = 20_000;
const LIMIT: u64 = 100 << 10;

type Places = [Mutex<Vec<u8>>; 8];

/// Reads each budget as a snapshot does, and returns how many there are.
fn read_tree(tenant: &Budget) -> usize {
    let top = Observed::new(tenant);
    let read = |budget: &Observed| (budget.holders().count(), budget.heaps());
    let rows: Vec<_> = top.without_loans(|| top.subtree().iter().map(read).collect());
    rows.len()
}

fn work(tenant: &Budget, places: &Places, seed: u64) {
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
            // It never sleeps, which a sanitizer could not follow into `std`.
            7..=10 => {
                let place = places[rng.usize(..places.len())].try_lock();
                place.into_iter().for_each(|mut place| std::mem::swap(&mut *place, &mut own));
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
fn allocations_stay_whole_and_the_totals_are_right_in_the_end() {
    #[cfg(feature = "stacks")]
    set_stack_sampling(Some(1 << 20));
    let tenant = Budget::root().child("tenant");
    tenant.set_limit(Some(LIMIT));
    let places = Arc::new(Places::default());
    let spawn = |seed| {
        let (tenant, places) = (tenant.clone(), Arc::clone(&places));
        thread::spawn(move || work(&tenant, &places, seed))
    };
    let threads: Vec<_> = (0..THREADS).map(spawn).collect();
    threads.into_iter().for_each(|thread| thread.join().unwrap());

    let kept: u64 = places.iter().map(|place| place.lock().unwrap().capacity() as u64).sum();
    assert!((kept..=kept + 32 * places.len() as u64).contains(&tenant.used_bytes()));
    assert!(tenant.usage(MemoryKind::Host).refusals() > 0);
    drop(places);
    assert_eq!((tenant.used_bytes(), read_tree(&tenant)), (0, 1));
}

#[test]
#[cfg(asan)]
#[allow(unsafe_code)]
fn the_sanitizer_finds_what_it_finds_without_the_charged_heaps() {
    use std::hint::black_box;

    if let Ok(fault) = std::env::var("FAULT") {
        // SAFETY: none. The sanitizer ends this process at the read.
        unsafe {
            let (in_rust, in_c) = (black_box(vec![0_u8; 10]), black_box(libc::calloc(10, 1)));
            let start = if fault.ends_with('C') { in_c.cast() } else { in_rust.as_ptr() };
            if fault.starts_with("heap-use-after-free") {
                libc::free(in_c);
                drop(in_rust);
                start.read_volatile();
            } else {
                start.add(10).read_volatile();
            }
        }
        return;
    }
    for finding in ["heap-use-after-free", "heap-buffer-overflow"] {
        for heap in ["Rust", "C"] {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            let output =
                child.arg("the_sanitizer").env("FAULT", format!("{finding} in {heap}")).output();
            let text = String::from_utf8(output.unwrap().stderr).unwrap();
            assert!(text.contains(finding), "{finding} in {heap}: {text}");
        }
    }
}
