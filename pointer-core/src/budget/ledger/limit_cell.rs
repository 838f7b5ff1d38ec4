//! A limit and its source, which are read and replaced together without a lock.

#![allow(unsafe_code)]

use std::panic::Location;

use super::settings::{MAX_BYTES, TENANT_LIMITS};
use crate::base::counter::WideCounter;
use crate::base::refusal::{Limit, LimitSource};

/// Stands in where no limit is set, so that no sum overflows.
const NO_LIMIT: Limit = Limit { bytes: i64::MAX as u64, source: LimitSource::AddressSpace };

const UNSET: usize = 0;
const FROM_CGROUP: usize = 1;
const FROM_RAM: usize = 2;
const FROM_ENVIRONMENT: usize = 3;
const FROM_TENANT_LIMITS: usize = 4;
const FROM_FILE: usize = 5;
const FROM_OPERATOR: usize = 6;

/// The bytes are in the low half. The high half is `UNSET`, one of the `FROM_` numbers, or the
/// address of the `Location` that set the limit.
pub(crate) struct LimitCell(WideCounter);

impl LimitCell {
    pub(crate) fn new(limit: Option<Limit>) -> Self {
        Self(WideCounter::new(pack(limit)))
    }

    pub(crate) fn get(&self) -> Option<Limit> {
        let word = self.0.get();
        let source = match (word >> 64) as usize {
            UNSET => return None,
            FROM_CGROUP => LimitSource::Cgroup,
            FROM_RAM => LimitSource::Ram,
            FROM_ENVIRONMENT => LimitSource::Environment(MAX_BYTES),
            FROM_TENANT_LIMITS => LimitSource::Environment(TENANT_LIMITS),
            FROM_FILE => LimitSource::LimitsFile,
            FROM_OPERATOR => LimitSource::Operator,
            // SAFETY: `pack` stored this address of a `&'static Location`.
            place => LimitSource::Program(unsafe { &*std::ptr::with_exposed_provenance(place) }),
        };
        Some(Limit { bytes: word as u64, source })
    }

    pub(crate) fn set(&self, limit: Option<Limit>) {
        self.0.set(pack(limit));
    }

    /// Replaces a limit that came from the settings, and leaves one that the program has set.
    pub(super) fn follow_settings(&self, limit: Limit) {
        let old = self.0.get();
        if matches!((old >> 64) as usize, FROM_CGROUP | FROM_RAM | FROM_ENVIRONMENT) {
            self.0.replace(old, pack(Some(limit)));
        }
    }

    /// The limit that charges are tested against: the one that is set, else `NO_LIMIT`.
    pub(crate) fn effective(&self) -> Limit {
        self.get().filter(|limit| limit.bytes < NO_LIMIT.bytes).unwrap_or(NO_LIMIT)
    }

    /// The bytes of [`effective`](Self::effective), and whether the heaps count against them.
    ///
    /// The heaps count unless the limit is the root's default, which is the size of the cgroup or
    /// of the RAM. The heap figures include the spare capacity of vectors, which takes no physical
    /// memory. One tenant's spare capacity must not stop all tenants under a limit that nobody
    /// asked for.
    #[inline]
    pub(crate) fn bounds(&self) -> (u64, bool) {
        let word = self.0.get();
        match (word >> 64) as usize {
            UNSET => (NO_LIMIT.bytes, true),
            source => (NO_LIMIT.bytes.min(word as u64), !matches!(source, FROM_CGROUP | FROM_RAM)),
        }
    }
}

fn pack(limit: Option<Limit>) -> u128 {
    let source = match limit.map(|limit| limit.source) {
        None | Some(LimitSource::AddressSpace) => UNSET,
        Some(LimitSource::Cgroup) => FROM_CGROUP,
        Some(LimitSource::Ram) => FROM_RAM,
        Some(LimitSource::LimitsFile) => FROM_FILE,
        Some(LimitSource::Operator) => FROM_OPERATOR,
        Some(LimitSource::Environment(TENANT_LIMITS)) => FROM_TENANT_LIMITS,
        Some(LimitSource::Environment(_)) => FROM_ENVIRONMENT,
        Some(LimitSource::Program(place)) => {
            std::ptr::from_ref::<Location<'static>>(place).expose_provenance()
        }
    };
    (source as u128) << 64 | u128::from(limit.map_or(0, |limit| limit.bytes))
}
