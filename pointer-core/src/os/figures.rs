//! What a platform reports about the process's memory.

/// The memory that no file backs, so that the kernel cannot simply drop it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Resident {
    /// The same as [`physical_bytes`](crate::physical_bytes).
    pub(crate) private: u64,
    /// Shared memory, which is also how NVIDIA's driver maps pinned pages.
    pub(crate) shared: u64,
    /// A generous estimate of what the kernel holds for the process's threads, page tables and descriptors.
    pub(crate) in_kernel: u64,
}
