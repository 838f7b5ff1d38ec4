//! Shared memory, and the table that gives each byte of it one block.
//!
//! A *region* is one allocation that has crossed between Java and Rust. A *share* is a Java
//! object's part in owning the memory. An `Owner` is a deallocator that was taken over from
//! JavaCPP.
//!
//! ```text
//!  Java's memory                                   Rust's memory
//!
//!  Java object ──▶ share ───────▶ Owner            Java object ──▶ share ──▶ Region
//!                                   ▲                                          │ lease
//!  Rust handle ──▶ block ──▶ Region ┘              Rust handle ──▶ block ◀─────┘
//! ```
//!
//! Each arrow keeps its target alive, so either side can let go first. The table keeps nothing
//! alive. Dropping the last reference to a region or a block can lock the table, so a reference
//! that may be the last is never dropped while the table is locked.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use natptr::extend::{Lease, Watch};
use natptr::{BytePointer, CustomDeallocator, ErrorKind, PointerScope};

use crate::error::{Error, Result};
use crate::keepers::Keepers;
use crate::lock;

/// Bytes that stay valid while this lives.
pub(crate) struct Region {
    addresses: Range<usize>,
    /// The range under which the table lists the region. That is normally `addresses`. An opaque
    /// handle has no bytes, so it is listed at the address of its `Owner` or its block. A region
    /// whose place is empty is not listed.
    place: Range<usize>,
    origin: Origin,
}

enum Origin {
    Rust(Lease),
    Java(Keepers),
}

/// Regions by the start of their place. Places do not overlap, and none is empty.
struct Table(BTreeMap<usize, Entry>);

struct Entry {
    end: usize,
    block: Watch,
    region: Weak<Region>,
    /// Whether Rust allocated the memory.
    is_leased: bool,
}

static TABLE: Mutex<Table> = Mutex::new(Table(BTreeMap::new()));

impl Region {
    pub(crate) fn of_java(addresses: Range<usize>, keepers: Keepers) -> Arc<Self> {
        let place = place(&addresses, keepers.own.get().map(|owner| Arc::as_ptr(owner).addr()));
        Arc::new(Self { addresses, place, origin: Origin::Java(keepers) })
    }

    /// The region of the leased allocation. A new region is made if the table has none.
    pub(crate) fn of_rust(lease: Lease) -> Result<Arc<Self>> {
        let (addresses, whole) = (lease.addresses(), lease.pointer());
        let place = place(&addresses, Some(lease.key()));
        let mut table = lock(&TABLE);
        if let Some((start, entry)) = table.overlap(&place) {
            if !entry.block.is_on(&lease) {
                return Err(overlap(&place, start..entry.end));
            } else if let Some(region) = entry.region.upgrade() {
                return Ok(region);
            }
        }
        let block = Watch::new(&whole)?;
        let region = Arc::new(Self { addresses, place, origin: Origin::Rust(lease) });
        table.insert(&region, block);
        Ok(region)
    }

    /// A pointer to the whole allocation that these bytes lie in. It uses the block that Rust has
    /// for the allocation, or a new one if there is none.
    ///
    /// # Safety
    /// The crate's promises hold for the bytes.
    #[track_caller]
    pub(crate) unsafe fn open(self: &Arc<Self>) -> Result<BytePointer> {
        loop {
            if let Some(pointer) = self.find()? {
                return Ok(pointer);
            }
            if self.place.is_empty() && matches!(&self.origin, Origin::Java(it) if it.is_empty()) {
                return Ok(BytePointer::from_address(self.addresses.start));
            }
            // The charge can run reclaimers, so it is made outside the lock.
            // SAFETY: the caller makes the crate's promises for the bytes. The new block is used
            // only if no other block has them.
            let pointer = match unsafe { self.adopt() } {
                Ok(pointer) => pointer,
                // Another thread may have just charged the same bytes, and so have caused the
                // refusal. Its block then serves this thread too.
                Err(refusal) => return self.find()?.ok_or(refusal),
            };
            if self.place.is_empty() {
                return Ok(pointer);
            }
            let block = Watch::new(&pointer)?;
            let mut table = lock(&TABLE);
            if table.overlap(&self.place).is_none() {
                table.insert(self, block);
                return Ok(pointer);
            }
        }
    }

    /// The block that the table has for these bytes, if it has one.
    fn find(&self) -> Result<Option<BytePointer>> {
        loop {
            // Declared before the table is locked, so that the region is dropped after the lock is
            // released.
            let found;
            let mut table = lock(&TABLE);
            let Some((start, entry)) = table.overlap(&self.place) else { return Ok(None) };
            if self.place.start < start || self.place.end > entry.end {
                return Err(overlap(&self.place, start..entry.end));
            }
            found = entry.region.upgrade();
            if let Some(region) = &found
                && let Some(pointer) = entry.pointer(region)?
            {
                if let (Origin::Java(kept), Origin::Java(more)) = (&region.origin, &self.origin) {
                    kept.add(more);
                }
                return Ok(Some(pointer));
            }
            if !entry.is_leased {
                table.0.remove(&start);
                return Ok(None);
            }
            // Another thread is dropping the region or its block, so try again when it has
            // finished.
            drop(table);
            std::thread::yield_now();
        }
    }

    /// Makes a block, which keeps this region.
    ///
    /// # Safety
    /// As for [`open`](Self::open).
    #[track_caller]
    unsafe fn adopt(self: &Arc<Self>) -> Result<BytePointer> {
        let mut bare = BytePointer::from_address(self.addresses.start);
        bare.set_capacity(self.addresses.len());
        let region = self.clone();
        // The pointer must not join the caller's scope, which did not allocate this memory. A
        // temporary scope takes it instead.
        let _shield = PointerScope::inner().map(|_| PointerScope::open());
        // SAFETY: the region keeps the bytes valid until the deallocator drops it.
        let pointer =
            unsafe { bare.with_deallocator(CustomDeallocator::new(move || drop(region))) }?;
        // This reference stands for Java's, so that a retain and a release in Rust cancel out.
        pointer.retain_reference();
        Ok(pointer)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // The entry is removed before the fields are dropped and free the memory. So the address
        // cannot be reused while the table still lists it.
        let Table(entries) = &mut *lock(&TABLE);
        if entries.get(&self.place.start).is_some_and(Entry::is_stale) {
            entries.remove(&self.place.start);
        }
    }
}

impl Table {
    /// An entry that overlaps `addresses`, with the start of its place. For an empty range, an
    /// entry that contains the range's start. Stale entries that are met on the way are removed.
    fn overlap(&mut self, addresses: &Range<usize>) -> Option<(usize, &mut Entry)> {
        let last = addresses.start + addresses.len().saturating_sub(1);
        loop {
            let (&start, entry) = self.0.range(..=last).next_back()?;
            if entry.end <= addresses.start {
                return None;
            } else if !entry.is_stale() {
                return self.0.get_mut(&start).map(|entry| (start, entry));
            }
            self.0.remove(&start);
        }
    }

    fn insert(&mut self, region: &Arc<Region>, block: Watch) {
        let Range { start, end } = region.place;
        let is_leased = matches!(region.origin, Origin::Rust(_));
        self.0.insert(start, Entry { end, block, region: Arc::downgrade(region), is_leased });
    }
}

impl Entry {
    /// Whether the entry should no longer be listed. Memory that Java allocated is listed only
    /// while Rust has it, and memory that Rust allocated only while Java has it.
    fn is_stale(&self) -> bool {
        self.region.strong_count() == 0 || (!self.is_leased && self.block.has_ended())
    }

    /// A handle to the region's block. `None` if nothing can reach the bytes through it any more.
    fn pointer(&mut self, region: &Arc<Region>) -> Result<Option<BytePointer>> {
        if let Some(pointer) = self.block.upgrade() {
            return Ok(Some(pointer));
        }
        let has_ended = self.block.has_ended();
        if let Origin::Rust(lease) = &region.origin {
            match lease.reopen(region.clone()) {
                Ok(pointer) => {
                    self.block = Watch::new(pointer.retain_reference())?;
                    return Ok(Some(pointer));
                }
                Err(error) if error.kind() != ErrorKind::Borrowed => return Err(error.into()),
                Err(_) => {}
            }
        }
        let message = "Rust released this memory, and a guard on it is still open";
        let is_over = has_ended || (region.addresses.is_empty() && !self.is_leased);
        if is_over { Ok(None) } else { Err(Error::new(ErrorKind::Borrowed, message)) }
    }
}

/// The range under which a region is listed. See `Region::place`.
fn place(addresses: &Range<usize>, record: Option<usize>) -> Range<usize> {
    match record {
        Some(record) if addresses.is_empty() => record..record + 1,
        _ => addresses.clone(),
    }
}

#[cold]
fn overlap(wanted: &Range<usize>, held: Range<usize>) -> Error {
    let message = format!(
        "the bytes {wanted:x?} overlap {held:x?}, which are shared as another allocation; \
         pass the whole before its parts, or let go of the earlier part"
    );
    Error::new(ErrorKind::Borrowed, message)
}
