//! The figures over time, as the governor saw them.

use std::collections::VecDeque;
use std::time::{SystemTime, UNIX_EPOCH};

use pointer_core::extend::service::Global;

/// The figures at one time. The field names are those of the JSON format.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(not(any(feature = "html", feature = "json")), expect(dead_code))]
pub(crate) struct Moment {
    pub(crate) at_unix_ms: u64,
    /// What counted against the limit that had the least room, and that limit.
    pub(crate) counted_bytes: u64,
    pub(crate) limit_bytes: u64,
    pub(crate) pointer_bytes: u64,
    pub(crate) rust_heap_bytes: u64,
    pub(crate) c_heap_bytes: u64,
}

/// One moment for each of the last `most` periods. Each period keeps the moment with the most
/// bytes, so that no spike is lost.
struct Track {
    #[cfg_attr(not(feature = "governor"), expect(dead_code))]
    period_millis: u64,
    #[cfg_attr(not(feature = "governor"), expect(dead_code))]
    most: usize,
    moments: VecDeque<Moment>,
}

/// A day in steps of five minutes, and ten minutes in steps of a second.
static TRACKS: Global<[Track; 2]> = Global::new(
    [
        Track { period_millis: 300_000, most: 288, moments: VecDeque::new() },
        Track { period_millis: 1000, most: 600, moments: VecDeque::new() },
    ],
    |_| {},
);

#[cfg(feature = "governor")]
pub(crate) fn record(moment: Moment) {
    for Track { period_millis, most, moments } in &mut *TRACKS.lock() {
        let period = |moment: &Moment| moment.at_unix_ms / *period_millis;
        // A clock that was set back must not leave the moments out of order.
        while moments.back().is_some_and(|last| period(last) > period(&moment)) {
            moments.pop_back();
        }
        match moments.back_mut().filter(|last| period(last) == period(&moment)) {
            Some(last) if last.counted_bytes > moment.counted_bytes => {}
            Some(last) => *last = moment,
            None => {
                moments.drain(..(moments.len() + 1).saturating_sub(*most));
                moments.push_back(moment);
            }
        }
    }
}

/// All that was kept, oldest first.
pub(super) fn moments() -> Vec<Moment> {
    let [coarse, fine] = &*TRACKS.lock();
    let fine_from = fine.moments.front().map_or(0, |first| first.at_unix_ms);
    let older = coarse.moments.iter().take_while(|moment| moment.at_unix_ms < fine_from);
    older.chain(&fine.moments).copied().collect()
}

pub(crate) fn unix_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

#[cfg(all(test, feature = "governor"))]
mod tests {
    use super::*;

    #[test]
    fn a_week_of_moments_is_bounded_and_keeps_the_spikes_of_the_last_day() {
        const WEEK: u64 = 7 * 86_400;
        for second in 0..WEEK {
            let counted_bytes = if second == WEEK - 50_000 { 999 } else { 1 };
            let [limit_bytes, pointer_bytes, rust_heap_bytes, c_heap_bytes] = [0; 4];
            record(Moment {
                at_unix_ms: second * 1000,
                counted_bytes,
                limit_bytes,
                pointer_bytes,
                rust_heap_bytes,
                c_heap_bytes,
            });
        }
        let moments = moments();
        assert_eq!(moments.len(), 286 + 600);
        assert!(moments.is_sorted_by_key(|moment| moment.at_unix_ms));
        assert_eq!(moments.iter().filter(|moment| moment.counted_bytes == 999).count(), 1);
    }
}
