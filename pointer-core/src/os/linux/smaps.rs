//! How much of glibc's arenas is resident, from `/proc/self/smaps`.

/// glibc aligns the heap of each further arena to this size.
const ARENA_HEAP: u64 = 64 << 20;

pub(super) fn resident_in_arenas(smaps: impl Iterator<Item = Vec<u8>>) -> u64 {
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
