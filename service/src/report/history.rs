//! The figures over time, as the governor saw them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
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

/// A large tenant's bytes over time.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(not(any(feature = "html", feature = "json")), expect(dead_code))]
pub(super) struct TenantHistory {
    pub(super) budget: String,
    /// Each is a time in milliseconds, and the bytes then.
    pub(super) points: Vec<[u64; 2]>,
}

/// A day in steps of five minutes, and ten minutes in steps of a second. Each step keeps the entry with the
/// most bytes, so that no spike is lost. An entry begins with its time and its bytes.
struct Tracks<T>([VecDeque<([u64; 2], T)>; 2]);

impl<T: Copy> Tracks<T> {
    const fn new() -> Self {
        Self([VecDeque::new(), VecDeque::new()])
    }

    #[cfg(feature = "governor")]
    fn record(&mut self, [at, bytes]: [u64; 2], rest: T) {
        for (entries, (millis, most)) in self.0.iter_mut().zip([(300_000, 288), (1000, 600)]) {
            // A clock that was set back must not leave the entries out of order.
            while entries.back().is_some_and(|(last, _)| last[0] / millis > at / millis) {
                entries.pop_back();
            }
            match entries.back_mut().filter(|(last, _)| last[0] / millis == at / millis) {
                Some((last, _)) if last[1] > bytes => {}
                Some(last) => *last = ([at, bytes], rest),
                None => {
                    entries.drain(..(entries.len() + 1).saturating_sub(most));
                    entries.push_back(([at, bytes], rest));
                }
            }
        }
    }

    /// All that was kept, oldest first.
    fn entries(&self) -> impl Iterator<Item = ([u64; 2], T)> {
        let [coarse, fine] = &self.0;
        let fine_from = fine.front().map_or(0, |([at, _], _)| *at);
        coarse.iter().take_while(move |([at, _], _)| *at < fine_from).chain(fine).copied()
    }

    fn recent_peak(&self) -> u64 {
        self.0[1].iter().map(|([_, bytes], _)| *bytes).max().unwrap_or(0)
    }
}

static PROCESS: Global<Tracks<Moment>> = Global::new(Tracks::new(), |_| {});
/// By their paths.
static TENANTS: Global<BTreeMap<String, Tracks<()>>> = Global::new(BTreeMap::new(), |_| {});
const SHOWN_TENANTS: usize = 8;

#[cfg(feature = "governor")]
pub(crate) fn record(moment: Moment) {
    PROCESS.lock().record([moment.at_unix_ms, moment.counted_bytes], moment);
}

/// A tenant is followed from when it is among the largest, until others have taken its place.
#[cfg(feature = "governor")]
pub(crate) fn record_tenants() {
    const LEAST_BYTES: u64 = 1 << 20;
    const FOLLOWED: usize = 2 * SHOWN_TENANTS;
    let largest = pointer_core::extend::service::operated::largest_tenants(4 * FOLLOWED);
    let (now, mut tenants) = (unix_millis(SystemTime::now()), TENANTS.lock());
    for (path, _) in largest.iter().take(SHOWN_TENANTS).filter(|(_, bytes)| *bytes >= LEAST_BYTES) {
        tenants.entry(path.clone()).or_insert_with(Tracks::new);
    }
    for (path, tracks) in &mut *tenants {
        tracks.record([now, largest.iter().find(|it| it.0 == *path).map_or(0, |it| it.1)], ());
    }
    while tenants.len() > FOLLOWED {
        let smallest =
            tenants.iter().min_by_key(|(_, it)| it.recent_peak()).map(|(path, _)| path.clone());
        smallest.into_iter().for_each(|path| _ = tenants.remove(&path));
    }
}

pub(super) fn moments() -> Vec<Moment> {
    PROCESS.lock().entries().map(|(_, moment)| moment).collect()
}

/// Those that have lately held the most come first.
pub(super) fn of_tenants() -> Vec<TenantHistory> {
    let tenants = TENANTS.lock();
    let mut ranked: Vec<_> = tenants.iter().collect();
    ranked.sort_by_cached_key(|(_, tracks)| Reverse(tracks.recent_peak()));
    let history = |(path, tracks): (&String, &Tracks<()>)| TenantHistory {
        budget: path.clone(),
        points: tracks.entries().map(|(point, ())| point).collect(),
    };
    ranked.into_iter().take(SHOWN_TENANTS).map(history).collect()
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
