//! Finding a holder by its origin or by its id, and keeping it for as long as it has charges.

#![allow(unsafe_code)]

use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::Duration;

use super::receipt::{HolderId, Origin, Receipt, Tally};
use super::tree::{Holder, Node};
use crate::base::counter::{CountedSum, Counter};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::refusal::MemoryKind;
use crate::base::sync::{lock, process_wide};
use crate::base::table::Table;
use crate::os::clock::coarse_millis;

const SEGMENT_LEN: usize = 1024;
const SEGMENTS: usize = if cfg!(loom) { 1 } else { Receipt::MAX_HOLDERS / SEGMENT_LEN };

process_wide! {
    /// The holders by id. Each pointer that is not null came from `Arc::into_raw`, and owns one
    /// strong count of its holder.
    static BY_ID: Table<AtomicPtr<Holder>, SEGMENT_LEN, SEGMENTS> = Table::new();
}

/// How many holders have a call site. Without any, a refusal need not look for them.
static WITH_SITE: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn any_has_a_site() -> bool {
    WITH_SITE.load(Relaxed) > 0
}

/// What a [`HolderRef`] adds to a holder's `users`, where a charge adds 1.
///
/// A charge that was paid from a loan is added only when the loan is settled, but its refund can be
/// subtracted earlier. So the charges alone can add up to less than zero. This constant is so large
/// that such a negative sum never cancels a reference.
const ONE_REF: u64 = 1 << 40;

/// Keeps a holder's id in use.
pub(crate) struct HolderRef(Arc<Holder>);

impl HolderRef {
    /// The holder of `origin` in `node`'s account of `kind`, which is made if there is none.
    pub(crate) fn find(node: &Arc<Node>, kind: MemoryKind, origin: &Origin) -> Result<Self> {
        let key = (kind, origin.clone());
        let mut index = lock!(node.holder_index);
        // A holder whose `users` reached 0 has given its id back, and must not be used again. The
        // index can still find such a holder while a reader, such as a snapshot, has an `Arc` of
        // it.
        let add_ref = |users: u64| (users != 0).then(|| users.wrapping_add(ONE_REF));
        if let Some(holder) = index.get(&key).filter(|found| found.users.update(add_ref).is_some())
        {
            return Ok(Self(holder));
        }
        let (id, place) = BY_ID.take().ok_or_else(|| {
            let message = format!("{} budgets and call sites hold memory", Receipt::MAX_HOLDERS);
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        let holder = Arc::new(Holder {
            id,
            node: Arc::clone(node),
            kind,
            origin: origin.clone(),
            users: Counter::new(ONE_REF),
            bytes: CountedSum::new(),
            births: CountedSum::new(),
        });
        place.store(Arc::into_raw(Arc::clone(&holder)).cast_mut(), Release);
        WITH_SITE.fetch_add(origin.site.is_some().into(), Relaxed);
        index.insert(key, &holder);
        node.holders.add(&holder);
        node.note_use_of(kind);
        Ok(Self(holder))
    }

    /// The holder of a charge that has not been refunded yet.
    pub(crate) fn of(receipt: Receipt) -> Self {
        let holder = Self::from_id(receipt.holder());
        holder.users.add(ONE_REF);
        holder
    }

    /// Turns this reference into a bare id, for a loan of credit to store. The reference stays
    /// counted in `users` until [`from_id`](Self::from_id) takes it back.
    pub(crate) fn into_id(self) -> HolderId {
        let kept = std::mem::ManuallyDrop::new(self);
        // SAFETY: `kept` is never dropped or used again, so the `Arc` is taken out only once.
        unsafe { std::ptr::read(&kept.0) }.id
    }

    /// Takes back the reference that [`into_id`](Self::into_id) gave away.
    pub(crate) fn from_id(id: HolderId) -> Self {
        let holder = BY_ID.get(id).map_or(null_mut(), |place| place.load(Acquire));
        assert!(!holder.is_null(), "a live charge or loan keeps its holder");
        // SAFETY: the caller's charge or loan counts among the holder's users, so the table still
        // owns its `Arc` of the holder. That `Arc` keeps the holder alive while the strong count is
        // raised for the new one.
        unsafe {
            Arc::increment_strong_count(holder);
            Self(Arc::from_raw(holder))
        }
    }

    /// Adds bytes and a tally to the holder's figures. To subtract, pass values that were negated
    /// with wrapping.
    pub(crate) fn book(&self, bytes: u64, tally: Tally) {
        if (bytes, tally) != (0, Tally::NONE) {
            self.bytes.add(bytes, tally.count);
            if self.origin.site.is_some() {
                self.births.add(tally.births, tally.count);
            }
            self.users.add(tally.count);
        }
    }
}

impl Holder {
    /// The bytes and the count of the charges, without those in loans that are not settled yet.
    pub(crate) fn booked(&self) -> (u64, u64) {
        let (bytes, count) = self.bytes.get();
        ((bytes as i64).max(0) as u64, (count as i64).max(0) as u64)
    }

    /// The mean age of the charges. It is right only while no loan is open.
    pub(crate) fn mean_age(&self) -> Duration {
        let (births, count) = self.births.get();
        // Both terms may have wrapped around, but their difference is small, so it is exact.
        let ages = (coarse_millis() & Receipt::BIRTH_MASK).wrapping_mul(count).wrapping_sub(births);
        Duration::from_millis(ages.checked_div(count).unwrap_or(0))
    }
}

impl Deref for HolderRef {
    type Target = Holder;

    fn deref(&self) -> &Holder {
        &self.0
    }
}

impl Clone for HolderRef {
    fn clone(&self) -> Self {
        self.users.add(ONE_REF);
        Self(Arc::clone(&self.0))
    }
}

impl Drop for HolderRef {
    fn drop(&mut self) {
        if self.users.subtract(ONE_REF) == 0
            && let Some(place) = BY_ID.get(self.id)
        {
            // SAFETY: `find` stored this pointer with `Arc::into_raw`. `users` reaches 0 only once,
            // so the table's `Arc` is taken back only once.
            drop(unsafe { Arc::from_raw(place.swap(null_mut(), AcqRel)) });
            BY_ID.give_back(self.id);
            WITH_SITE.fetch_sub(self.origin.site.is_some().into(), Relaxed);
        }
    }
}
