//! How much free memory the allocators keep resident, which a trim could give back.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::heap::HeapFigures;
use super::jemalloc::Jemalloc;

/// glibc aligns the heap of each further arena to this size.
const ARENA_HEAP: u64 = 64 << 20;

/// `None` unless glibc's allocator or jemalloc tells. `unwritten` is the part of glibc's used bytes
/// that is known not to be resident.
pub(crate) fn retained_bytes(glibc: Option<HeapFigures>, unwritten: u64) -> Option<u64> {
    // glibc counts a hole as free whether or not it was trimmed, so only the kernel can tell.
    let in_glibc = glibc.and_then(|HeapFigures { used, free, mapped_alone }| {
        let smaps = BufReader::new(File::open("/proc/self/smaps").ok()?);
        let used_in_arenas = used.saturating_sub(mapped_alone.max(unwritten));
        let lines = smaps.split(b'\n').map_while(Result::ok);
        Some(resident_in_arenas(lines).saturating_sub(used_in_arenas).min(free))
    });
    Jemalloc::all().filter_map(Jemalloc::retained_bytes).chain(in_glibc).reduce(|a, b| a + b)
}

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
