//! Reclaimers, and what a refusal says.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use natptr::MemoryKind::{Device, Host};
use natptr::prelude::*;
use natptr::{ErrorKind, LimitSource, Reclaimer};

use crate::support::*;

/// Fills `budget` with ten pieces, and frees one on each call. Returns what each call was asked for.
fn cache_of_ten(budget: &Budget, piece: u64) -> (Reclaimer, Arc<Mutex<Vec<u64>>>) {
    let pieces = Mutex::new((0..10).map(|_| hold(budget, piece)).collect::<Vec<_>>());
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let reclaimer = budget.add_reclaimer(move |pressure| {
        log.lock().unwrap().push(pressure.needed_bytes());
        pieces.lock().unwrap().pop().map_or(0, |piece| piece.bytes())
    });
    (reclaimer, asked)
}

#[test]
fn reclaimers_run_until_the_request_fits() {
    let budget = limited("reclaiming", 100);
    let (_reclaimer, asked) = cache_of_ten(&budget.child("cache"), 10);
    let _pointer = BytePointer::new_in(25, &budget).unwrap();
    assert_eq!(*asked.lock().unwrap(), [25, 15, 5]);
    assert_eq!((budget.used_bytes(), budget.usage(Host).refusals()), (95, 0));
}

#[test]
fn reclaimers_that_cannot_help_are_left_alone() {
    let (full, elsewhere) = (limited("full", 100), limited("elsewhere", 100));
    let (_reclaimer, asked) = cache_of_ten(&elsewhere, 10);
    let _held = hold(&full, 100);
    drop(full.add_reclaimer(|_| std::process::abort()));
    assert!(full.reserve(Host, 1).is_err());
    assert!(elsewhere.reserve(Host, 101).is_err());
    assert!(asked.lock().unwrap().is_empty());
}

#[test]
fn max_retries_bounds_the_rounds() {
    alone(|| {
        let budget = limited("rounds", 100);
        let _held = hold(&budget, 100);
        let calls = Arc::new(AtomicU32::new(0));
        let counter = Arc::clone(&calls);
        let _claims_to_free =
            budget.add_reclaimer(move |_| 1 + u64::from(counter.fetch_add(1, Relaxed)));
        assert_eq!(natptr::max_retries(), 10);
        for rounds in [10, 3, 0] {
            natptr::set_max_retries(rounds);
            assert!(budget.reserve(Host, 1).is_err());
            assert_eq!(calls.swap(0, Relaxed), rounds);
        }
    });
}

#[test]
fn a_reclaimer_may_allocate_and_use_its_budget() {
    let budget = limited("reentrant", 100);
    let (own, held) = (budget.clone(), Mutex::new(Some(hold(&budget, 100))));
    let _reclaimer = budget.add_reclaimer(move |_| {
        assert_eq!(refusal(BytePointer::new_in(1, &own)).used_bytes(), 100);
        drop(own.child("scratch").add_reclaimer(|_| 0));
        held.lock().unwrap().as_mut().unwrap().shrink(60).unwrap();
        BytePointer::new_in(60, &own).unwrap().capacity() as u64
    });
    assert!(BytePointer::new_in(60, &budget).is_ok());
}

#[test]
fn a_reclaimer_that_panics_is_a_fault_and_the_next_one_runs() {
    alone(|| {
        let budget = limited("panicking", 100);
        let _broken = budget.add_reclaimer(|_| panic!("cannot evict"));
        let _working = cache_of_ten(&budget, 10);
        assert!(BytePointer::new_in(10, &budget).is_ok());
        let faults = natptr::take_faults();
        assert_eq!(
            faults.iter().map(|fault| fault.kind()).collect::<Vec<_>>(),
            [ErrorKind::Panicked]
        );
        assert!(faults[0].to_string().contains("cannot evict"));
    });
}

#[test]
fn a_refusal_gives_exact_bytes_the_budget_the_source_and_the_holders() {
    // 1.2 GiB with 15.1 GiB used. Reserved device memory needs no RAM.
    const REQUESTED: u64 = 1_288_490_189;
    const USED: u64 = 16_213_501_542;
    alone(|| {
        natptr::set_track_call_sites(true);
        let tenant = Budget::root().get_or_create("tenant-a");
        let (limit_line, ()) = (line!(), tenant.set_limit_for(Device(0), Some(16 << 30)));
        let _small = tenant.child("logs").reserve(Device(0), 42).unwrap();
        let (site_line, _large) = (line!(), tenant.child("model").reserve(Device(0), USED - 42));

        let error = tenant.child("request").reserve(Device(0), REQUESTED).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        let refusal = error.refusal().unwrap();
        let bytes = (refusal.requested_bytes(), refusal.used_bytes(), refusal.limit());
        assert_eq!(bytes, (REQUESTED, USED, 16 << 30));
        assert!(
            matches!(refusal.limit_source(), LimitSource::Program(at) if at.line() == limit_line)
        );
        let budgets = refusal.top_budgets().iter().map(|holder| (holder.name(), holder.bytes()));
        assert_eq!(budgets.collect::<Vec<_>>(), [("model", USED - 42), ("logs", 42)]);
        let site = &refusal.top_call_sites()[0];
        assert!(site.name().starts_with(&format!("{}:{site_line}:", file!())));
        assert_eq!((site.bytes(), refusal.cached_bytes()), (USED - 42, 0));
        let opening = format!(
            "refused 1288490189 bytes of device0 memory: budget \"process/tenant-a\" uses 16213501542 \
             bytes of 17179869184 allowed by the program at {}:{limit_line}; largest budgets: \"model\"",
            file!()
        );
        assert!(error.to_string().starts_with(&opening), "{error}");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "counts sleeps in /proc")]
fn a_refusal_never_sleeps() {
    let times_slept = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    alone(|| {
        let budget = limited("immediate", 100);
        let _held = hold(&budget, 100);
        let before = times_slept();
        assert!((0..1000).all(|_| BytePointer::new_in(1, &budget).is_err()));
        // Paging the code in may have slept.
        assert!(times_slept() - before < 100);
    });
}

#[test]
fn the_largest_holder_gives_first_however_late_it_registered() {
    let parent = limited("caches", 1100);
    let (_small, asked_small) = cache_of_ten(&parent, 10);
    let (_large, asked_large) = cache_of_ten(&parent.child("large"), 100);
    let _first = hold(&parent.child("query"), 250);
    let calls = || [&asked_small, &asked_large].map(|asked| asked.lock().unwrap().len());
    assert_eq!(calls(), [0, 3]);
    drop(_first);
    let _all = hold(&parent.child("query"), 1100);
    assert_eq!(calls(), [10, 10]);
}

#[test]
fn room_under_one_limit_goes_on_to_the_reclaimers_of_the_next() {
    let parent = limited("outer", 200);
    let inner = parent.child("inner");
    inner.set_limit(Some(100));
    let (_own, _others) = (cache_of_ten(&inner, 10), cache_of_ten(&parent.child("other"), 10));
    parent.set_limit(Some(150));
    assert!(inner.reserve(Host, 20).is_ok());
}

#[test]
fn among_many_reclaimers_the_largest_still_gives_and_each_is_asked_before_a_refusal() {
    use std::sync::{Arc, Mutex};

    let all = Budget::root().child("caches");
    let cache = |pieces: u64| {
        let budget = all.child("cache");
        let held: Vec<_> =
            (0..pieces).map(|_| budget.reserve(MemoryKind::Host, 1).unwrap()).collect();
        let held = Arc::new(Mutex::new(held));
        let evicted = Arc::clone(&held);
        (budget.add_reclaimer(move |_| evicted.lock().unwrap().pop().map_or(0, |_| 1)), held)
    };
    let (small, large): (Vec<_>, _) = ((0..500).map(|_| cache(2)).collect(), cache(1000));
    all.set_limit(Some(all.used_bytes()));
    let take = || all.reserve(MemoryKind::Host, 1).ok();
    let _first: Vec<_> = std::iter::from_fn(take).take(900).collect();
    assert_eq!(large.1.lock().unwrap().len(), 100);
    assert!(small.iter().all(|(_, held)| held.lock().unwrap().len() == 2));
    assert_eq!(std::iter::from_fn(take).collect::<Vec<_>>().len(), 1100);
}
