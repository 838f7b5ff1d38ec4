//! What a limit says when it refuses.

use std::fmt;

/// A kind of memory. Each budget has a separate limit and separate figures for each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Ordinary memory of this process.
    Host,
    /// Page-locked host memory.
    Pinned,
    /// The memory of the device with this ordinal.
    Device(u16),
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.pad("host"),
            Self::Pinned => f.pad("pinned"),
            Self::Device(ordinal) => f.pad(&format!("device{ordinal}")),
        }
    }
}

/// One of the two heaps that can be charged to budgets. Both count as [host](MemoryKind::Host)
/// memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Heap {
    /// What Rust's global allocator hands out: `Box`, `Vec`, `String` and all that builds on them.
    Rust,
    /// What `malloc` and its relatives hand out to C and C++ libraries.
    C,
}

impl Heap {
    #[doc(hidden)]
    pub const BOTH: [Self; 2] = [Self::Rust, Self::C];

    /// The heap's name in metrics and profiles.
    #[doc(hidden)]
    pub fn label(self) -> &'static str {
        if self == Self::Rust { "rust" } else { "c" }
    }
}

impl fmt::Display for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Rust { "Rust heap" } else { "C heap" })
    }
}

/// Where a limit came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LimitSource {
    /// A setter, called at this place.
    Program(&'static std::panic::Location<'static>),
    /// This environment variable.
    Environment(&'static str),
    /// The file that `NATPTR_LIMITS_FILE` names.
    LimitsFile,
    /// An operator's command.
    Operator,
    /// The process's cgroup, or one of its ancestors. On Windows, the process's job object.
    Cgroup,
    /// The machine's RAM.
    Ram,
    /// No limit is set, and the total would not fit in 63 bits.
    AddressSpace,
}

impl fmt::Display for LimitSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program(place) => write!(f, "the program at {}:{}", place.file(), place.line()),
            Self::Environment(variable) => f.write_str(variable),
            Self::LimitsFile => f.write_str("the file of limits"),
            Self::Operator => f.write_str("an operator"),
            Self::Cgroup if cfg!(windows) => f.write_str("the job object"),
            Self::Cgroup => f.write_str("the cgroup"),
            Self::Ram => f.write_str("the machine's RAM"),
            Self::AddressSpace => f.write_str("the address space"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Limit {
    pub(crate) bytes: u64,
    pub(crate) source: LimitSource,
}

impl Limit {
    #[track_caller]
    pub(crate) fn set_by_caller(bytes: Option<u64>) -> Option<Self> {
        let source = LimitSource::Program(std::panic::Location::caller());
        bytes.map(|bytes| Self { bytes, source })
    }
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A budget's limit was in the way.
    Limit,
    /// The physical limit was in the way.
    Physical,
    /// The process was short of physical memory, and the requester was at fault.
    Offender,
    /// A wait reached its deadline.
    Timeout,
    /// A fallible `malloc` returned null.
    Malloc,
    /// A request to a service was turned away before it ran.
    Shed,
}

impl Reason {
    /// Each reason, in the order of its counter.
    pub const ALL: [Self; 6] =
        [Self::Limit, Self::Physical, Self::Offender, Self::Timeout, Self::Malloc, Self::Shed];

    /// The reason's name in metrics and reports.
    pub fn label(self) -> &'static str {
        ["limit", "physical", "offender", "timeout", "malloc", "shed"][self as usize]
    }
}

/// The exact figures at the moment that a limit refused a request.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub(crate) budget: String,
    pub(crate) kind: MemoryKind,
    pub(crate) physical: bool,
    pub(crate) requested: u64,
    pub(crate) used: u64,
    /// The parts of `used` that are in each [`Heap`].
    pub(crate) heaps: [u64; 2],
    pub(crate) cached: u64,
    pub(crate) set_aside: u64,
    pub(crate) margin: u64,
    pub(crate) offender: Option<String>,
    pub(crate) limit: Limit,
    pub(crate) top_budgets: Vec<TopHolder>,
    pub(crate) top_sites: Vec<TopHolder>,
}

/// The shortage that a [reclaimer](crate::Reclaimer) is asked to relieve by freeing memory.
#[derive(Clone, Copy, Debug)]
pub struct Pressure {
    kind: MemoryKind,
    needed: u64,
    physical: bool,
}

impl Pressure {
    pub(crate) fn for_all(host_bytes: u64) -> Self {
        Self { kind: MemoryKind::Host, needed: host_bytes.max(1), physical: false }
    }

    /// The kind of memory that is short.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The bytes that must be freed for the request to fit.
    pub fn needed_bytes(&self) -> u64 {
        self.needed
    }

    /// Whether the physical limit is in the way. If so, freeing unaccounted memory helps too.
    pub fn is_physical(&self) -> bool {
        self.physical
    }
}

/// One of the budgets or call sites that held the most bytes at a [`Refusal`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopHolder {
    pub(crate) name: String,
    pub(crate) bytes: u64,
}

impl TopHolder {
    /// A budget's name, or a call site's `file:line:column`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bytes that it held.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Refusal {
    /// What would have to be freed to avoid this refusal.
    pub(crate) fn pressure(&self) -> Pressure {
        let parts = [self.used, self.cached, self.set_aside, self.margin, self.requested];
        let needed =
            parts.into_iter().fold(0, u64::saturating_add).saturating_sub(self.limit.bytes);
        Pressure { kind: self.kind, needed, physical: self.physical }
    }

    pub(crate) fn reason(&self) -> Reason {
        match (self.physical, &self.offender) {
            (false, _) => Reason::Limit,
            (true, None) => Reason::Physical,
            (true, Some(_)) => Reason::Offender,
        }
    }

    /// The path of the budget whose limit refused, such as `process/tenant-a`.
    pub fn budget(&self) -> &str {
        &self.budget
    }

    /// The kind of memory asked for.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// Whether the limit is the one on the process's physical bytes, and not a budget's.
    pub fn is_physical(&self) -> bool {
        self.physical
    }

    /// The bytes asked for. A failed [check](crate::Budget::check) asked for none.
    pub fn requested_bytes(&self) -> u64 {
        self.requested
    }

    /// The bytes charged to the budget, or those that count against the
    /// [physical limit](crate::set_max_physical_bytes).
    pub fn used_bytes(&self) -> u64 {
        self.used
    }

    /// The part of the budget's used bytes that is in this heap.
    pub fn heap_bytes(&self, heap: Heap) -> u64 {
        self.heaps[heap as usize]
    }

    /// The bytes of free memory in a cache, which count against the root's limit too.
    pub fn cached_bytes(&self) -> u64 {
        self.cached
    }

    /// The unused bytes that were set aside for another caller, which is waiting for room.
    pub fn set_aside_bytes(&self) -> u64 {
        self.set_aside
    }

    /// The bytes below the physical limit that this request was not allowed to use.
    pub fn margin_bytes(&self) -> u64 {
        self.margin
    }

    /// The path of the budget that was refused because it is at fault for a shortage
    /// of physical memory. That is the requester's budget, or one above it. `None` for a refusal
    /// with any other cause.
    pub fn offender(&self) -> Option<&str> {
        self.offender.as_deref()
    }

    /// The limit.
    pub fn limit(&self) -> u64 {
        self.limit.bytes
    }

    /// Where the limit came from.
    pub fn limit_source(&self) -> LimitSource {
        self.limit.source
    }

    /// The budget's largest children, largest first. Inside a request of the tower layer this is
    /// empty, unless the budget is that request's own.
    pub fn top_budgets(&self) -> &[TopHolder] {
        &self.top_budgets
    }

    /// The largest call sites, largest first. Empty unless call sites are tracked.
    pub fn top_call_sites(&self) -> &[TopHolder] {
        &self.top_sites
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requested, kind, used, budget, limit, .. } = self;
        match (requested, self.physical) {
            (0, false) => write!(f, "{kind} memory is overdrawn: ")?,
            (0, true) if self.offender.is_some() => write!(f, "{kind} memory is overdrawn: ")?,
            _ => write!(f, "refused {requested} bytes of {kind} memory: ")?,
        }
        if self.physical {
            write!(f, "the process has {used} physical bytes")?;
        } else {
            write!(f, "budget {budget:?} uses {used} bytes")?;
        }
        write!(f, " of {} allowed by {}", limit.bytes, limit.source)?;
        for heap in Heap::BOTH.into_iter().filter(|&heap| self.heap_bytes(heap) > 0) {
            write!(f, ", {} of them in the {heap}", self.heap_bytes(heap))?;
        }
        if self.cached > 0 {
            write!(f, ", with {} more cached for reuse", self.cached)?;
        }
        if self.set_aside > 0 {
            write!(f, ", with {} more set aside for a waiter", self.set_aside)?;
        }
        if self.margin > 0 {
            write!(f, ", with {} more kept as a margin", self.margin)?;
        }
        if let Some(offender) = &self.offender {
            write!(f, "; budget {offender:?} is at fault")?;
        }
        for (title, holders) in [("budgets", &self.top_budgets), ("call sites", &self.top_sites)] {
            for (rank, TopHolder { name, bytes }) in holders.iter().enumerate() {
                match rank {
                    0 => write!(f, "; largest {title}: {name:?} {bytes}")?,
                    _ => write!(f, ", {name:?} {bytes}")?,
                }
            }
        }
        Ok(())
    }
}
