//! An overdrawn budget stops its own work, and no neighbour's.

use std::io::{BufRead, ErrorKind as IoKind, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use natptr::heap::Heap;
use natptr::io::Checked;
use natptr::prelude::*;
use natptr::{Error, ErrorKind};

use crate::support::*;

#[test]
fn an_overdraft_fails_checks_and_allocations_until_it_is_paid_back() {
    let parent = tenant();
    let (budget, neighbour) = (limited(&parent, MIB), limited(&parent, MIB));
    let (request, sibling) = (budget.child("request"), budget.child("sibling"));
    // This leaves the thread with credit, which an overdraft must void.
    drop((BytePointer::new_in(4096, &sibling), BytePointer::new_in(8, &sibling)));

    let exactly = inside(&request, || bytes(MIB));
    budget.check().unwrap();
    let beyond = inside(&request, || bytes(1));
    for stopped in [&budget, &request, &sibling] {
        assert_eq!(BytePointer::new_in(8, stopped).unwrap_err().kind(), ErrorKind::LimitExceeded);
        let error = stopped.check().unwrap_err();
        let refusal = error.refusal().unwrap();
        assert_eq!((refusal.budget(), refusal.limit()), (&*budget.path(), MIB));
        assert_eq!((refusal.used_bytes(), refusal.heap_bytes(Heap::Rust)), (MIB + 32, MIB + 32));
        assert_eq!(refusal.top_budgets()[0].name(), "request");
        assert!(error.to_string().contains("overdrawn"), "{error}");
    }
    assert!(parent.check().is_ok() && neighbour.check().is_ok());
    assert!(BytePointer::new_in(1000, &neighbour).is_ok());

    drop((exactly, beyond));
    assert!(request.check().is_ok() && BytePointer::new_in(8, &request).is_ok());
    assert!(budget.usage(MemoryKind::Host).peak_bytes() > MIB);
}

#[test]
fn heap_bytes_and_pointers_share_one_limit() {
    let budget = limited(&Budget::root(), 1000);
    let _allocation = inside(&budget, || bytes(600));
    assert!(BytePointer::new_in(393, &budget).is_err());
    assert!(BytePointer::new_in(392, &budget).is_ok());
}

#[test]
fn lowering_a_limit_below_the_heap_or_closing_fails_the_next_check() {
    let budget = tenant();
    let _allocation = inside(&budget, || bytes(600));
    budget.check().unwrap();
    budget.set_limit(Some(cost(600) - 1));
    assert!(budget.check().is_err());
    budget.set_limit(Some(cost(600)));
    budget.check().unwrap();
    budget.close().unwrap();
    assert_eq!(budget.check().unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_check_runs_the_reclaimers_first() {
    let budget = limited(&Budget::root(), MIB);
    let cache = Arc::new(Mutex::new(Vec::with_capacity(3)));
    let evicting = Arc::clone(&cache);
    let _reclaimer = budget.add_reclaimer(move |_| {
        evicting.lock().unwrap().pop().map_or(0, |allocation: Vec<u8>| allocation.len() as u64)
    });
    inside(&budget, || cache.lock().unwrap().extend([MIB / 2; 3].map(bytes)));
    budget.check().unwrap();
    assert_eq!(cache.lock().unwrap().len(), 2);
}

#[test]
fn checked_readers_and_writers_stop_near_the_limit() {
    let budget = limited(&Budget::root(), MIB);
    let _entered = budget.enter();
    let endless = || std::io::BufReader::new(std::io::repeat(b'x'));
    let errors = [
        Checked::new(endless()).read_to_end(&mut Vec::new()).unwrap_err(),
        Checked::new(endless()).read_to_string(&mut String::new()).unwrap_err(),
        Checked::new(endless()).read_line(&mut String::new()).unwrap_err(),
        std::io::copy(&mut endless(), &mut Checked::new(Vec::new())).unwrap_err(),
    ];
    for error in errors {
        assert_eq!(error.kind(), IoKind::OutOfMemory);
        assert_eq!(error.downcast::<Error>().unwrap().kind(), ErrorKind::LimitExceeded);
    }
    assert!(budget.usage(MemoryKind::Host).peak_bytes() < 3 * MIB);

    let mut output = Checked::new(Vec::new());
    output.write_all(b"again").unwrap();
    assert_eq!(output.into_inner(), b"again");
}

#[test]
fn a_future_that_overdraws_is_dropped_and_its_memory_freed() {
    let (budget, runtime) = (limited(&Budget::root(), MIB), runtime());
    let hoard = async {
        let mut allocations = Vec::new();
        loop {
            allocations.push(bytes(100_000));
            tokio::task::yield_now().await;
        }
    };
    let error = runtime.block_on(hoard.in_budget(&budget)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert!(budget.usage(MemoryKind::Host).peak_bytes() < MIB + 110_000);
    drop(error);
    assert!(budget.used_bytes() < 1000);

    assert!(runtime.block_on(async { bytes(2 * MIB) }.in_budget(&budget)).is_err());
    assert_eq!(runtime.block_on(async { bytes(5) }.in_budget(&budget)).unwrap().len(), 5);
}

#[test]
fn a_waiter_gets_the_room_that_a_heap_allocation_leaves() {
    let budget = limited(&Budget::root(), MIB);
    let allocation = inside(&budget, || bytes(MIB));
    std::thread::scope(|threads| {
        let wait = || budget.reserve_timeout(MemoryKind::Host, MIB, Duration::from_secs(120));
        let waiter = threads.spawn(wait);
        while budget.usage(MemoryKind::Host).waiters() == 0 {
            std::thread::yield_now();
        }
        drop(allocation);
        assert_eq!(waiter.join().unwrap().unwrap().bytes(), MIB);
    });
}

#[test]
fn untouched_capacity_stops_nobody_under_the_default_limit() {
    alone(|| {
        let (greedy, neighbour) = (tenant(), tenant());
        let all = natptr::max_bytes().unwrap();
        let _capacity =
            inside(&greedy, || [(); 9].map(|()| Vec::<u8>::with_capacity(all as usize / 8)));
        assert!(neighbour.check().is_ok() && BytePointer::new_in(8, &neighbour).is_ok());

        natptr::set_max_bytes(Some(all));
        assert_eq!(neighbour.check().unwrap_err().refusal().unwrap().budget(), "process");
    });
}

#[test]
fn a_heap_that_grows_to_the_physical_limit_stops_its_tenant_without_any_budget_limit() {
    alone(|| {
        let (greedy, neighbour) = (tenant(), tenant());
        natptr::set_max_physical_bytes(Some(natptr::physical_bytes().unwrap() + 100 * MIB));
        let grow = || greedy.check().ok().map(|()| vec![1_u8; 100 << 10]);
        let held: Vec<_> = inside(&greedy, || std::iter::from_fn(grow).take(3000).collect());
        assert!((950..=1050).contains(&held.len()), "{}", held.len());
        assert!(neighbour.check().is_ok() && BytePointer::new_in(1 << 20, &neighbour).is_ok());
    });
}
