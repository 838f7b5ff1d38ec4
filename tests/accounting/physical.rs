//! The limit on the process's physical bytes.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use natptr::prelude::*;
use natptr::{physical_bytes, set_max_physical_bytes};

use crate::support::*;

fn read_calls() -> u64 {
    let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    counters.lines().find_map(|line| line.strip_prefix("syscr: ")).unwrap().parse().unwrap()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "counts system calls in /proc")]
fn readings_are_bounded_by_bytes_and_time() {
    alone(|| {
        allow_more(1 << 30);
        drop(BytePointer::new(1));
        let (before, start) = (read_calls(), Instant::now());
        for _ in 0..1_000_000 {
            drop(BytePointer::new(64).unwrap());
        }
        // There is one for every 50 ms and every 64 MiB, and each reads a few files of the cgroup's.
        let (readings, allowed) = (read_calls() - before, start.elapsed().as_millis() / 8 + 64);
        assert!(u128::from(readings) <= allowed, "{readings} readings, {allowed} allowed");
    });
}

#[test]
#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu")),
    ignore = "needs glibc, whose allocator keeps free pages"
)]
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
#[cfg(target_os = "linux")]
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
        let mapping = unsafe {
            libc::mmap(
                anywhere,
                LENGTH,
                libc::PROT_READ,
                flags,
                std::os::fd::AsRawFd::as_raw_fd(&file),
                0,
            )
        };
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

#[test]
fn pointers_count_once_from_their_admission_however_they_are_used() {
    type Use = fn(&BytePointer);
    let uses: [Use; 3] = [
        |_| {},
        |pointer| {
            assert!((0..pointer.capacity()).step_by(4096).all(|at| pointer.get(at).unwrap() == 0))
        },
        |pointer| pointer.write().unwrap().fill(1),
    ];
    alone(|| {
        allow_more(100 * MIB);
        for size in [20 << 10, 200 << 10, MIB, 30 * MIB] {
            for use_pointer in uses {
                let made = std::iter::from_fn(|| BytePointer::new(size as usize).ok());
                let held: Vec<_> =
                    made.take((200 * MIB / size) as usize).inspect(use_pointer).collect();
                let admitted = held.len() as u64 * size / MIB;
                assert!((80..=100).contains(&admitted), "{admitted} MiB in blocks of {size}");
            }
        }
    });
}

#[test]
fn racing_requests_cannot_share_the_same_room() {
    alone(|| {
        let start = std::sync::Barrier::new(8);
        allow_more(105 * MIB);
        for _ in 0..100 {
            let allocate = || (start.wait(), BytePointer::new(33 << 20)).1;
            let held = std::thread::scope(|threads| {
                [(); 8].map(|()| threads.spawn(allocate)).map(|it| it.join().unwrap())
            });
            assert!((1..=3).contains(&held.iter().flatten().count()));
        }
    });
}

#[test]
fn an_untracked_pointer_is_no_longer_expected_to_be_written() {
    alone(|| {
        allow_more(100 * MIB);
        let given_away = BytePointer::new(80 << 20).unwrap();
        assert!(BytePointer::new(80 << 20).is_err());
        given_away.untrack();
        assert!(BytePointer::new(80 << 20).is_ok());
    });
}

#[test]
#[allow(unsafe_code)]
#[cfg(target_os = "linux")]
fn shared_memory_counts_and_physical_bytes_leaves_it_out() {
    alone(|| {
        let limit = allow_more(32 * MIB);
        let (access, flags) = (libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new, at an address that the kernel chooses, and it is writable.
        unsafe {
            let shared = libc::mmap(std::ptr::null_mut(), 30 << 20, access, flags, -1, 0);
            assert_ne!(shared, libc::MAP_FAILED);
            shared.write_bytes(1, 30 << 20);
        }
        assert!(physical_bytes().unwrap() < limit - 30 * MIB);
        assert!(refusal(BytePointer::new(8 << 20)).used_bytes() > limit - 3 * MIB);
    });
}

#[test]
fn a_setting_above_the_usable_memory_keeps_the_margin() {
    alone_with(&[("NATPTR_MAX_BYTES", "none"), ("NATPTR_MAX_PHYSICAL_BYTES", "200%")], || {
        let usable = natptr::max_physical_bytes().unwrap() / 2;
        let refusal = refusal(BytePointer::new((usable - usable / 50) as usize));
        assert!(refusal.is_physical() && refusal.margin_bytes() > usable / 50, "{refusal}");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "counts system calls in /proc")]
fn idle_reclaimers_cost_no_reading_each() {
    alone(|| {
        set_max_physical_bytes(Some(4096));
        let reads_of_a_refusal = || {
            let before = read_calls();
            assert!(refusal(BytePointer::new(64)).is_physical());
            read_calls() - before
        };
        let without = reads_of_a_refusal();
        let _idle: Vec<_> = (0..400).map(|_| Budget::root().add_reclaimer(|_| 0)).collect();
        assert!(reads_of_a_refusal() < without + 40);
    });
}

#[test]
fn a_reclaimer_can_spill_through_what_it_reserved() {
    alone(|| {
        let buffer = Mutex::new(Some(hold(&Budget::root(), 4 * MIB)));
        let table = Mutex::new(Some(touched(40 * MIB)));
        allow_more(MIB);
        let _reclaimer = Budget::root().add_reclaimer(move |_| {
            assert!(BytePointer::new(4 << 20).is_err());
            let reserved = buffer.lock().unwrap().take().unwrap();
            BytePointer::new_reserved(4 << 20, reserved).unwrap().fill(1).unwrap();
            table.lock().unwrap().take().map_or(0, |table| table.capacity() as u64)
        });
        assert!(BytePointer::new(8 << 20).is_ok() && natptr::take_faults().is_empty());
    });
}

#[test]
#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu")),
    ignore = "needs glibc, whose allocator keeps free pages"
)]
fn a_trim_reaches_the_free_end_of_this_threads_heap() {
    alone(|| {
        // After this, glibc keeps up to twice as much at the end of a heap.
        drop(touched(31 * MIB));
        let base = physical_bytes().unwrap();
        drop([(); 5].map(|()| touched(10 * MIB)));
        assert!(physical_bytes().unwrap() > base + 40 * MIB);
        assert!(natptr::trim_memory() && physical_bytes().unwrap() < base + 3 * MIB);
    });
}

#[test]
fn adopted_vectors_count_before_they_are_written_and_once_after() {
    alone(|| {
        allow_more(110 * MIB);
        for fill in [0_u8, 1] {
            let adopted: Vec<_> =
                (0..8).map_while(|_| BytePointer::from_vec(vec![fill; 33 << 20]).ok()).collect();
            assert_eq!(adopted.len(), 3);
        }
    });
}
