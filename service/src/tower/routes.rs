//! What requests of each kind have grown to, as a guess for the next one.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use http::request::Parts;
use pointer_core::extend::service::Naming;

/// A kind of request shares its place with others, and the latest keeps it. So no client can make
/// the table grow.
const PLACES: usize = 1 << 14;
/// An entry has the high bits of its kind's hash, and below them the growth in KiB.
const GROWTH_BITS: u32 = 32;

const METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE"];

/// The method with the pattern that axum has matched. Without one, and for a gRPC call, the path stands in,
/// with `{}` for what looks like an id.
pub(super) fn name_route(request: &Parts, is_grpc: bool) -> (String, Naming) {
    let method = METHODS.into_iter().find(|&known| known == request.method).unwrap_or("OTHER");
    #[cfg(feature = "axum")]
    if let Some(matched) =
        request.extensions.get::<axum::extract::MatchedPath>().filter(|_| !is_grpc)
    {
        return ([method, " ", matched.as_str()].concat(), Naming::Declared);
    }
    let is_id = |part: &str| {
        part.starts_with(|it: char| it.is_ascii_digit())
            || part.bytes().filter(u8::is_ascii_digit).count() > 2
    };
    let parts =
        request.uri.path().split('/').map(|part| if is_id(part) && !is_grpc { "{}" } else { part });
    ([method, " ", &parts.collect::<Vec<_>>().join("/")].concat(), Naming::Asked)
}

#[derive(Clone, Copy)]
pub(super) struct Kind {
    /// For the request's tenant alone, and for all tenants.
    hashes: [u64; 2],
    least_early_figure: u64,
}

pub(super) struct Growths {
    hasher: RandomState,
    entries: Box<[AtomicU64]>,
}

impl Growths {
    pub(super) fn new() -> Self {
        Self {
            hasher: RandomState::new(),
            entries: (0..PLACES).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    /// Requests are of one kind if they have the same route and about the same size. The length of the
    /// query is a part of the size, since `?rows=2000000` asks for more than `?rows=20`.
    pub(super) fn kind(
        &self,
        route: &str,
        request: &Parts,
        body_bytes: Option<u64>,
        tenant: Option<&str>,
    ) -> Kind {
        let size = (
            body_bytes.map(|bytes| (bytes >> 10).checked_ilog2()),
            request.uri.query().map(str::len),
        );
        let of_all = self.hasher.hash_one((route, size));
        // The parts of a body, and the copy that joins them, take twice its size.
        let least_early_figure = body_bytes.unwrap_or(0).saturating_mul(3).max(1 << 20);
        Kind { hashes: [self.hasher.hash_one((of_all, tenant)), of_all], least_early_figure }
    }

    fn get(&self, hash: u64) -> Option<u64> {
        let entry = self.entries[hash as usize % PLACES].load(Relaxed);
        ((entry ^ hash) >> GROWTH_BITS == 0).then_some(u64::from(entry as u32) << 10)
    }

    /// The tenant's own figure, and that of all tenants.
    pub(super) fn expected(&self, kind: Kind) -> [Option<u64>; 2] {
        kind.hashes.map(|hash| self.get(hash))
    }

    /// A figure rises at once, even for a request that may never end. It falls by steps, with the
    /// requests that `has_ended`.
    pub(super) fn learn(&self, kind: Kind, peak: u64, has_ended: bool) {
        for hash in kind.hashes {
            let known = self.get(hash);
            let bytes = match known {
                Some(known) if known >= peak && has_ended => known - (known - peak) / 4,
                Some(known) if known >= peak => continue,
                // A request that has only read its body says nothing of how small its kind is.
                None if !has_ended && peak < kind.least_early_figure => continue,
                _ => peak,
            };
            let kib = (bytes >> 10).min(u32::MAX.into());
            if known != Some(kib << 10) {
                self.entries[hash as usize % PLACES]
                    .store(hash >> GROWTH_BITS << GROWTH_BITS | kib, Relaxed);
            }
        }
    }
}
