//! The limit on the process's physical bytes.

use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use natptr::prelude::*;
use natptr::{physical_bytes, set_max_physical_bytes};

use crate::support::*;

fn allow_more(bytes: u64) -> u64 {
    let limit = physical_bytes().unwrap() + bytes;
    set_max_physical_bytes(Some(limit));
    limit
}

fn read_calls() -> u64 {
    let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    counters.lines().find_map(|line| line.strip_prefix("syscr: ")).unwrap().parse().unwrap()
}

#[test]
fn readings_are_bounded_by_bytes_and_time() {
    alone(|| {
        allow_more(1 << 30);
        drop(BytePointer::new(1));
        let (before, start) = (read_calls(), Instant::now());
        for _ in 0..1_000_000 {
            drop(BytePointer::new(64).unwrap());
        }
        // One for every 50 ms and every 64 MiB, and the few that counting them takes.
        let (readings, allowed) = (read_calls() - before, start.elapsed().as_millis() / 40 + 16);
        assert!(u128::from(readings) <= allowed, "{readings} readings, {allowed} allowed");
    });
}

#[test]
fn freed_blocks_are_trimmed_and_then_the_allocation_is_admitted() {
    alone(|| {
        let base = physical_bytes().unwrap();
        let mut blocks: Vec<_> = (0..100_000).map(|_| touched(4096)).collect();
        // The survivors keep the allocator from shrinking its heaps unasked.
        let _survivors: Vec<_> = blocks.iter().step_by(1000).cloned().collect();
        blocks.clear();
        assert!(physical_bytes().unwrap() > base + 300 * MIB);

        set_max_physical_bytes(Some(base + 64 * MIB));
        assert!(BytePointer::new(MIB as usize).is_ok());
        assert!(physical_bytes().unwrap() < base + 64 * MIB);
    });
}

#[test]
fn small_allocations_stop_at_the_limit() {
    alone(|| {
        let mut held = Vec::with_capacity(100_000);
        let limit = allow_more(32 * MIB);
        let error = loop {
            match BytePointer::new(1000) {
                Ok(pointer) => held.push(pointer.fill(1).unwrap().clone()),
                Err(error) => break error,
            }
            assert!(held.len() < 100_000);
        };
        let refusal = error.refusal().unwrap();
        assert!(refusal.is_physical() && refusal.limit() == limit);
        assert!(refusal.used_bytes().abs_diff(limit) < MIB, "{error}");
        assert_eq!(natptr::total_bytes(), 1000 * held.len() as u64);
    });
}

#[test]
fn memory_from_elsewhere_counts_and_reclaimers_can_free_it() {
    alone(|| {
        allow_more(32 * MIB);
        assert!(BytePointer::new(1).is_ok());
        let table = Mutex::new(Some(black_box(vec![1_u8; 64 << 20])));
        std::thread::sleep(Duration::from_millis(100));
        assert!(refusal(BytePointer::new(1)).is_physical());

        let _reclaimer = Budget::root().add_reclaimer(move |pressure| {
            assert!(pressure.is_physical());
            table.lock().unwrap().take().map_or(0, |table| table.len() as u64)
        });
        assert!(BytePointer::new(1).is_ok());
    });
}

#[test]
fn a_lowered_limit_applies_to_the_next_allocation() {
    alone(|| {
        assert!((0..10_000).all(|_| BytePointer::new(64).is_ok()));
        set_max_physical_bytes(Some(4096));
        assert!(refusal(BytePointer::new(64)).is_physical());
        set_max_physical_bytes(None);
        assert!(BytePointer::new(64).is_ok());
    });
}

#[test]
#[allow(unsafe_code)]
fn page_cache_causes_no_refusal() {
    const LENGTH: usize = 64 << 20;
    alone(|| {
        let path = format!("{}/page-cache-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        std::fs::write(&path, vec![1; LENGTH]).unwrap();
        let file = std::fs::File::open(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        allow_more(16 * MIB);

        let (anywhere, flags) = (std::ptr::null_mut(), libc::MAP_SHARED | libc::MAP_POPULATE);
        // SAFETY: this makes a new mapping, at an address that the kernel chooses.
        let mapping =
            unsafe { libc::mmap(anywhere, LENGTH, libc::PROT_READ, flags, file.as_raw_fd(), 0) };
        assert_ne!(mapping, libc::MAP_FAILED);
        assert!(BytePointer::new(12 << 20).is_ok());
    });
}

#[test]
fn what_the_physical_limit_refuses_never_shows_in_a_budget() {
    alone(|| {
        natptr::set_track_call_sites(true);
        natptr::set_max_physical_bytes(Some(natptr::physical_bytes().unwrap() + 16 * MIB));
        let error = BytePointer::new(256 << 20).unwrap_err();
        let refusal = error.refusal().unwrap();
        assert!(refusal.is_physical() && refusal.top_call_sites().is_empty(), "{error}");
        assert!(Budget::root().usage(MemoryKind::Host).peak_bytes() < MIB);
    });
}
