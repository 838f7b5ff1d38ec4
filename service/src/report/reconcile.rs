//! The reconciliation: the budgets' figures beside what the system measures.

use std::collections::BTreeMap;

use pointer_core::extend::service::{
    blame, cgroup_figures, gauge_now, is_metered, may_have_hidden_limit, operated, overflow,
    unwritten,
};
use pointer_core::heap::Heap;
use pointer_core::{Budget, MemoryKind, Usage, max_physical_bytes, physical_bytes};

use super::Snapshot;
use super::activity::Activity;
use super::allocators::AllocatorFigures;
use super::difference::saturate;
use super::history::{self, Moment};
use super::refusals::RecentRefusal;

/// A [`Snapshot`] of the process, beside what the kernel, the allocators and the devices measure.
///
/// A figure that cannot be had is `None`, and prints as `unknown`. The measurements are taken one
/// after another, so in a busy process they differ by what was allocated meanwhile.
///
/// ```
/// # use {pointer_core::*, pointer_service::report::*};
/// let image = BytePointer::new(1 << 20)?;
/// let report = Report::take();
/// assert_eq!(report.snapshot().usage(MemoryKind::Host).used_bytes(), 1 << 20);
/// println!("{report}");
/// # Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Report {
    pub(super) snapshot: Snapshot,
    pub(super) measured: Measured,
    pub(super) device_bytes: BTreeMap<u16, Option<u64>>,
    pub(super) history: Vec<Moment>,
    /// Newest first.
    pub(super) refusals: Vec<RecentRefusal>,
    /// The paths of the budgets that are blamed for a shortage of physical memory.
    pub(super) offenders: Vec<String>,
    pub(super) activity: Activity,
}

pub(crate) const HIDDEN_LIMIT: &str = "No limit is visible in this container, so natptr takes the machine's RAM. \
    If one is set further up, as on a task of ECS, set NATPTR_MAX_PHYSICAL_BYTES to nine tenths of it.";

/// What the kernel and the allocators measure. The field names are those of the JSON format.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "json", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Measured {
    pub(super) physical_bytes: Option<u64>,
    pub(super) max_physical_bytes: Option<u64>,
    pub(super) rust_heap_bytes: Option<u64>,
    /// `None` in a report that natptr's first release saved.
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "Option::is_none"))]
    pub(super) c_heap_charged: Option<bool>,
    pub(super) allocator_used_bytes: Option<u64>,
    pub(super) allocator_free_bytes: Option<u64>,
    pub(super) cgroup_used_bytes: Option<u64>,
    pub(super) cgroup_page_cache_bytes: Option<u64>,
    pub(super) cgroup_limit_bytes: Option<u64>,
    // The following fields are also `None` in a report that natptr's first release saved.
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "Option::is_none"))]
    pub(super) allocator_retained_bytes: Option<u64>,
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "Option::is_none"))]
    pub(super) unwritten_bytes: Option<u64>,
    /// What counts against the limit that has the least room, and that room.
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "Option::is_none"))]
    pub(super) counted_bytes: Option<u64>,
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "Option::is_none"))]
    pub(super) room_bytes: Option<i64>,
    /// `None` in a process that has no overflow file.
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "Option::is_none"))]
    pub(super) overflow_bytes: Option<u64>,
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "std::ops::Not::not"))]
    pub(super) may_have_hidden_limit: bool,
    /// The charged host bytes of no tenant.
    #[cfg_attr(feature = "json", serde(default, skip_serializing_if = "Option::is_none"))]
    pub(super) unowned_bytes: Option<u64>,
}

impl Measured {
    /// `root` is the root's host usage.
    pub(super) fn take(root: &Usage) -> Self {
        let (unwritten, physical_bytes) = (unwritten::recount(), physical_bytes().ok());
        let allocators = AllocatorFigures::take(unwritten);
        let [cgroup_used, cgroup_page_cache, cgroup_limit] = cgroup_figures();
        let gauge = gauge_now().filter(|_| physical_bytes.is_some());
        Self {
            physical_bytes,
            max_physical_bytes: max_physical_bytes(),
            rust_heap_bytes: is_metered(Heap::Rust).then(|| root.heap_bytes(Heap::Rust)),
            c_heap_charged: Some(is_metered(Heap::C)),
            allocator_used_bytes: allocators.used,
            allocator_free_bytes: allocators.free,
            cgroup_used_bytes: cgroup_used,
            cgroup_page_cache_bytes: cgroup_page_cache,
            cgroup_limit_bytes: cgroup_limit,
            allocator_retained_bytes: allocators.retained,
            unwritten_bytes: Some(unwritten),
            counted_bytes: gauge.map(|gauge| gauge.used),
            room_bytes: gauge.map(|gauge| saturate(gauge.room())),
            overflow_bytes: overflow::bytes(),
            may_have_hidden_limit: may_have_hidden_limit(),
            unowned_bytes: Some(operated::unowned_bytes()),
        }
    }

    pub(super) fn c_heap_bytes(&self, root: &Usage) -> Option<u64> {
        self.c_heap_charged?.then(|| root.heap_bytes(Heap::C))
    }

    pub(super) fn unexplained_bytes(&self, root: &Usage) -> Option<i64> {
        let free = self.allocator_retained_bytes.or(self.allocator_free_bytes);
        let known =
            [Some(root.pointer_bytes()), self.rust_heap_bytes, self.c_heap_bytes(root), free];
        let whole = [self.overflow_bytes, self.unwritten_bytes]
            .into_iter()
            .flatten()
            .fold(self.physical_bytes?, u64::saturating_add);
        Some(remainder(whole, known.into_iter().flatten()))
    }
}

impl Report {
    /// Measures the process now. The C allocator walks its free lists for this, and the kernel its
    /// page tables. So it suits an operator's request, not a hot path.
    pub fn take() -> Self {
        Self::of_largest(usize::MAX)
    }

    pub(super) fn of_largest(budgets: usize) -> Self {
        let _entered = Budget::root().enter();
        let snapshot = Snapshot::of_largest(&Budget::root(), budgets);
        let measured = Measured::take(&snapshot.usage(MemoryKind::Host));
        let kinds = snapshot.budgets.iter().take(1).flat_map(|root| root.kinds());
        let devices = kinds.filter_map(|kind| match kind {
            MemoryKind::Device(ordinal) => Some((ordinal, None)),
            _ => None,
        });
        Self {
            device_bytes: devices.collect(),
            snapshot,
            measured,
            history: history::moments(),
            refusals: RecentRefusal::newest_first(),
            offenders: blame::offenders(),
            activity: Activity::take(),
        }
    }

    /// Adds what this process was measured to hold on a device, such as NVML's figure. `None`
    /// lists the device as unknown.
    #[must_use]
    pub fn with_device_bytes(mut self, ordinal: u16, bytes: Option<u64>) -> Self {
        self.device_bytes.insert(ordinal, bytes);
        self
    }

    /// The figures of the budgets and of their call sites.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// See [`physical_bytes`](pointer_core::physical_bytes).
    pub fn physical_bytes(&self) -> Option<u64> {
        self.measured.physical_bytes
    }

    /// The live bytes of the Rust heap. Known only with a
    /// [`BudgetAllocator`](pointer_core::heap::BudgetAllocator).
    pub fn rust_heap_bytes(&self) -> Option<u64> {
        self.measured.rust_heap_bytes
    }

    /// The live bytes of C and C++ libraries. Known only where
    /// [`charge_malloc!`](pointer_core::charge_malloc) is in force.
    pub fn c_heap_bytes(&self) -> Option<u64> {
        self.measured.c_heap_bytes(&self.snapshot.usage(MemoryKind::Host))
    }

    /// What `malloc` has handed out, to natptr, Rust and C alike. Known with glibc 2.33 or later.
    pub fn allocator_used_bytes(&self) -> Option<u64> {
        self.measured.allocator_used_bytes
    }

    /// What `malloc` keeps for reuse, resident or not. Known with glibc 2.33 or later.
    pub fn allocator_free_bytes(&self) -> Option<u64> {
        self.measured.allocator_free_bytes
    }

    /// The free bytes that the allocators keep resident, and that
    /// [`trim_memory`](pointer_core::trim_memory) may give back. Known with glibc 2.33 or later, and
    /// jemalloc.
    pub fn allocator_retained_bytes(&self) -> Option<u64> {
        self.measured.allocator_retained_bytes
    }

    /// The bytes of pointers whose pages were never written, and so are not resident yet. With a
    /// governor, those of large heap allocations count too.
    pub fn unwritten_bytes(&self) -> Option<u64> {
        self.measured.unwritten_bytes
    }

    /// What the [physical limit](pointer_core::set_max_physical_bytes) would still admit. Where that limit
    /// is lifted, this is the container's room. It is negative past the limit or in its margin.
    pub fn room_bytes(&self) -> Option<i64> {
        self.measured.room_bytes
    }

    /// The disk space that the heaps have overflowed to. `None` in a process that cannot overflow.
    pub fn overflow_bytes(&self) -> Option<u64> {
        self.measured.overflow_bytes
    }

    /// The paths of the budgets that are at fault for a shortage of physical memory.
    pub fn offenders(&self) -> impl Iterator<Item = &str> {
        self.offenders.iter().map(String::as_str)
    }

    /// What the kernel charges to the cgroup: all its processes, and their page cache.
    pub fn cgroup_used_bytes(&self) -> Option<u64> {
        self.measured.cgroup_used_bytes
    }

    /// The part of [`cgroup_used_bytes`](Self::cgroup_used_bytes) that is page cache.
    pub fn cgroup_page_cache_bytes(&self) -> Option<u64> {
        self.measured.cgroup_page_cache_bytes
    }

    /// The tightest limit of the cgroup and its ancestors.
    pub fn cgroup_limit(&self) -> Option<u64> {
        self.measured.cgroup_limit_bytes
    }

    /// The physical and overflowed bytes, less the written host bytes of pointers and reservations, the two heaps
    /// and what the allocators retain. Any of the last three stays in this figure if it is unknown.
    ///
    /// It also holds thread stacks, private mappings and overheads. It goes negative where counted
    /// bytes are not resident: a reservation or a vector's capacity that is unused, or swapped
    /// pages.
    pub fn unexplained_bytes(&self) -> Option<i64> {
        self.measured.unexplained_bytes(&self.snapshot.usage(MemoryKind::Host))
    }

    /// The ordinals of the devices that have accounts, or that were added.
    pub fn devices(&self) -> impl Iterator<Item = u16> {
        self.device_bytes.keys().copied()
    }

    /// The figure given to [`with_device_bytes`](Self::with_device_bytes).
    pub fn device_bytes(&self, ordinal: u16) -> Option<u64> {
        *self.device_bytes.get(&ordinal)?
    }

    /// [`device_bytes`](Self::device_bytes), less the device's used and cached bytes. What remains
    /// is contexts, code, the driver's pools, and what other libraries allocate.
    pub fn unexplained_device_bytes(&self, ordinal: u16) -> Option<i64> {
        let usage = self.snapshot.usage(MemoryKind::Device(ordinal));
        Some(remainder(self.device_bytes(ordinal)?, [usage.used_bytes(), usage.cached_bytes()]))
    }
}

fn remainder(whole: u64, parts: impl IntoIterator<Item = u64>) -> i64 {
    saturate(i128::from(whole) - parts.into_iter().map(i128::from).sum::<i128>())
}
