//! The memory that the cgroup or the machine allows. A cgroup's limit can change while the process
//! runs, so it is read again from time to time.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::fork::Global;
use crate::base::refusal::{Limit, LimitSource};
use crate::budget::admission::bookings::follow_settings;
use crate::budget::admission::open_ledger::ledger;
use crate::budget::ledger::settings::{settings, usable_memory};
use crate::budget::meter::uncharged;
use crate::os::clock::coarse_millis;
use crate::os::group::{Bound, MemoryGroup};

const LIMIT_LIFETIME_MILLIS: u64 = 500;

struct Container {
    cgroup: Option<MemoryGroup>,
    bounds: Vec<Bound>,
}

/// The thread that has this lock reads files, which is slow. So other threads only try the lock,
/// and use the saved figures below if it is taken.
static CONTAINER: Global<Container> =
    Global::new(Container { cgroup: None, bounds: Vec::new() }, |_| {});
/// When the limits are next read, in milliseconds. 0 before the first reading.
static DUE_AT: AtomicU64 = AtomicU64::new(0);
/// The usable bytes, shifted left by one. The low bit is set if they are a cgroup's limit and not
/// the RAM. 0 before the first reading.
static USABLE: AtomicU64 = AtomicU64::new(0);
/// The limit of the cgroup that last had the least room, and the bytes in that cgroup that were not
/// this process's own.
static FULLEST: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// The least of the machine's RAM and of the cgroups' limits, as of the last [`follow`].
pub(crate) fn usable() -> Option<Limit> {
    match USABLE.load(Relaxed) {
        0 => settings().usable,
        word => {
            let source = if word & 1 == 1 { LimitSource::Cgroup } else { LimitSource::Ram };
            Some(Limit { bytes: word >> 1, source })
        }
    }
}

/// Reads the cgroup's limits again if they are old, and moves the root's limit with them.
pub(crate) fn follow() {
    let now = coarse_millis();
    if cfg!(loom) || now < DUE_AT.load(Relaxed) {
        return;
    }
    let before = usable();
    let Some(mut container) = CONTAINER.try_lock() else { return };
    DUE_AT.store(now + LIMIT_LIFETIME_MILLIS, Relaxed);
    uncharged(|| container.refresh(Path::new("/")));
    let least = container.bounds.iter().map(|bound| bound.limit).min();
    let Some(usable) = usable_memory(least).filter(|_| container.cgroup.is_some()) else { return };
    USABLE.store(usable.bytes << 1 | u64::from(usable.source == LimitSource::Cgroup), Relaxed);
    drop(container);
    if before != Some(usable)
        && let Some(limit) = settings().max_bytes.limit(Some(usable))
    {
        follow_settings(&mut ledger(), limit);
    }
}

pub(super) fn has_hidden_ancestors() -> bool {
    MemoryGroup::find(Path::new("/")).is_some_and(|cgroup| cgroup.has_hidden_ancestors())
}

/// Of the RAM and the cgroups' limits, the one that has the least room, with the bytes that count
/// against it. `own` is this process's resident bytes, and `in_kernel` is an estimate of what the
/// kernel holds for this process.
pub(super) fn fullest(own: u64, in_kernel: u64) -> Option<(Limit, u64)> {
    let [limit, others] = match CONTAINER.try_lock() {
        Some(container) => container.fullest(own, in_kernel),
        None => None,
    }
    .inspect(|figures| {
        FULLEST.iter().zip(figures).for_each(|(it, &figure)| it.store(figure, Relaxed))
    })
    .unwrap_or_else(|| FULLEST.each_ref().map(|figure| figure.load(Relaxed)));
    let usable = usable()?;
    Some(match limit > 0 && limit.saturating_sub(others) < usable.bytes {
        true => (Limit { bytes: limit, source: LimitSource::Cgroup }, own.saturating_add(others)),
        false => (usable, own),
    })
}

impl Container {
    /// Finds the process's cgroup and reads its limits. Keeps the earlier values if no file can be
    /// opened, as in a process that is out of descriptors.
    fn refresh(&mut self, root: &Path) {
        match self.cgroup.as_ref().map_or(Some(false), |cgroup| cgroup.is_current(root)) {
            Some(true) => {}
            Some(false) => self.cgroup = MemoryGroup::find(root).or(self.cgroup.take()),
            None => return,
        }
        if let Some(Ok(bounds)) = self.cgroup.as_ref().map(MemoryGroup::bounds) {
            self.bounds = bounds;
        }
    }

    /// The cgroup limit with the least room, and the bytes under it that are not this process's
    /// own. Both are 0 if no cgroup has a limit. `None` if nothing could be read.
    fn fullest(&self, own: u64, in_kernel: u64) -> Option<[u64; 2]> {
        // The kernel's sums lag, so they can be less than this process's own figure.
        let figures = |bound: &Bound| {
            Some([bound.limit, bound.unreclaimable(in_kernel)?.saturating_sub(own)])
        };
        let room = |&[limit, others]: &[u64; 2]| i128::from(limit) - i128::from(others);
        let fullest = self.bounds.iter().filter_map(figures).min_by_key(room);
        fullest.or(self.bounds.is_empty().then_some([0; 2]))
    }
}

#[cfg(all(test, target_os = "linux", not(loom), not(miri)))]
mod tests {
    use std::fs;
    use std::path::PathBuf;

    use super::*;

    const MIB: u64 = 1 << 20;

    fn fixture(name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cgroup").join(name)
    }

    fn fullest_in(root: &Path, own: u64) -> Option<[u64; 2]> {
        let mut container = Container { cgroup: None, bounds: Vec::new() };
        container.refresh(root);
        container.fullest(own, 0)
    }

    #[test]
    fn memory_high_is_a_limit_and_only_what_cannot_be_reclaimed_counts() {
        // Of 250 MiB, 100 are files. The rest has 30 MiB of tmpfs and 10 of the kernel's caches in it.
        assert_eq!(fullest_in(&fixture("v2-high"), 100 * MIB), Some([256 * MIB, 50 * MIB]));
    }

    #[test]
    fn a_larger_limit_with_less_room_is_the_fullest() {
        assert_eq!(fullest_in(&fixture("v2-busy-sibling"), 50 * MIB), Some([512 * MIB, 400 * MIB]));
    }

    #[test]
    fn a_changed_limit_and_a_move_to_another_cgroup_are_followed() {
        let root = std::env::temp_dir().join(format!("natptr-cgroup-{}", std::process::id()));
        let write = |name: &str, text: &str| {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        };
        write("proc/self/mountinfo", "30 25 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
        write("cg/b/memory.high", "64\n");
        let mut container = Container { cgroup: None, bounds: Vec::new() };
        let mut limits_after = |name, text| {
            write(name, text);
            container.refresh(&root);
            container.bounds.iter().map(|bound| bound.limit).collect::<Vec<_>>()
        };
        assert!(limits_after("proc/self/cgroup", "0::/a\n").is_empty());
        assert_eq!(limits_after("cg/a/memory.max", "256\n"), [256]);
        assert_eq!(limits_after("cg/a/memory.high", "128\n"), [128]);
        assert_eq!(limits_after("cg/a/memory.high", "max\n"), [256]);
        assert_eq!(limits_after("proc/self/cgroup", "0::/b\n"), [64]);
        // A limit that cannot be read for the moment is not thereby lifted.
        fs::remove_file(root.join("cg/b/memory.high")).unwrap();
        assert_eq!(limits_after("cg/b/memory.high/in-the-way", ""), [64]);
        fs::remove_dir_all(root).unwrap();
    }
}
