//! What the allocators say of their memory.

use std::fs::File;
use std::io::{BufRead, BufReader};

#[cfg(target_os = "linux")]
use pointer_core::extend::service::glibc_figures;
use pointer_core::extend::service::retained_by_jemalloc;

/// The other systems' allocators give no figures that compare with glibc's.
#[cfg(not(target_os = "linux"))]
fn glibc_figures() -> Option<[u64; 3]> {
    None
}

/// A figure that cannot be had is `None`.
pub(super) struct AllocatorFigures {
    pub(super) used: Option<u64>,
    pub(super) free: Option<u64>,
    /// The free memory that glibc's allocator and jemalloc keep resident.
    pub(super) retained: Option<u64>,
}

impl AllocatorFigures {
    /// `unwritten` is the part of the C allocator's used bytes that is known not to be resident.
    pub(super) fn take(unwritten: u64) -> Self {
        let glibc = glibc_figures();
        // glibc counts a hole as free whether or not it was trimmed, so only the kernel can tell.
        let by_glibc = glibc.and_then(|[used, free, mapped_alone]| {
            let smaps = BufReader::new(File::open("/proc/self/smaps").ok()?);
            let resident = resident_in_arenas(smaps.split(b'\n').map_while(Result::ok));
            let used_in_arenas = used.saturating_sub(mapped_alone.max(unwritten));
            Some(resident.saturating_sub(used_in_arenas).min(free))
        });
        Self {
            used: glibc.map(|[used, ..]| used),
            free: glibc.map(|[_, free, _]| free),
            retained: retained_by_jemalloc().chain(by_glibc).reduce(|a, b| a + b),
        }
    }
}

/// glibc aligns the heap of each further arena to this size.
const ARENA_HEAP: u64 = 64 << 20;

fn resident_in_arenas(smaps: impl Iterator<Item = Vec<u8>>) -> u64 {
    let (mut total, mut is_arena) = (0, false);
    for line in smaps {
        let line = String::from_utf8_lossy(&line);
        let mut words = line.split_ascii_whitespace();
        let first = words.next().unwrap_or_default();
        if let Some((start, _)) = first.split_once('-') {
            let is_aligned = u64::from_str_radix(start, 16).is_ok_and(|at| at % ARENA_HEAP == 0);
            is_arena = words.nth(4).map_or(is_aligned, |name| name == "[heap]");
        } else if first == "Rss:" && is_arena {
            total += words.next().and_then(|kib| kib.parse::<u64>().ok()).unwrap_or(0) << 10;
        }
    }
    total
}
