//! Java's shares in memory, and the deallocator that ends them.
//!
//! Each Java object that owns shared memory has a `NativeDeallocator` whose function is [`end`].
//! JavaCPP calls it wherever it would have freed, with a key that finds the share.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::lock;
use crate::owner::Owner;
use crate::region::Region;
use crate::throw::panicked;

#[derive(Clone)]
pub(crate) enum Share {
    /// A share in memory that Java allocated.
    Owner(Arc<Owner>),
    /// A share in memory that Java got from Rust.
    Region(Arc<Region>),
}

/// Shares by key, and then by age.
///
/// A key comes from [`new_key`], or is the address that JavaCPP would have freed. That address
/// cannot be replaced by a new key, because JavaCPP's adapters read it from the deallocator to find
/// a `shared_ptr`.
///
/// An address can be the key of several shares. Two objects may each own a reference to the same
/// thing, and a share that Java abandoned with `deallocate(false)` outlives its memory. A lookup
/// therefore takes the newest share with the key.
pub(crate) struct Shares {
    shares: BTreeMap<(usize, u64), Share>,
    added: u64,
    regions: usize,
}

static SHARES: Mutex<Shares> = Mutex::new(Shares { shares: BTreeMap::new(), added: 0, regions: 0 });

/// No share may be dropped under this lock, since that can run a deallocator.
pub(crate) fn shares() -> MutexGuard<'static, Shares> {
    lock(&SHARES)
}

/// A key that was never used, and that is no address.
pub(crate) fn new_key() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1 << 63);
    NEXT.fetch_add(1, Relaxed)
}

impl Shares {
    pub(crate) fn add(&mut self, key: usize, share: Share) {
        self.added += 1;
        self.regions += usize::from(matches!(share, Share::Region(_)));
        self.shares.insert((key, self.added), share);
    }

    pub(crate) fn get(&self, key: usize) -> Option<Share> {
        self.newest(key).map(|(_, share)| share.clone())
    }

    /// Whether Java holds anything that it got from Rust.
    pub(crate) fn has_regions(&self) -> bool {
        self.regions > 0
    }

    fn take(&mut self, key: usize) -> Option<Share> {
        let share = self.shares.remove(&self.newest(key).map(|(&place, _)| place)?)?;
        self.regions -= usize::from(matches!(share, Share::Region(_)));
        Some(share)
    }

    fn newest(&self, key: usize) -> Option<(&(usize, u64), &Share)> {
        self.shares.range(..=(key, u64::MAX)).next_back().filter(|((found, _), _)| *found == key)
    }
}

/// Ends the share with this key, if there is one. That frees the memory unless Rust has it.
pub(crate) fn release(key: usize) {
    let share = shares().take(key);
    if let Some(Share::Owner(owner)) = share
        && let Some(last) = Arc::into_inner(owner)
    {
        last.free_for_java();
    }
}

/// The address of [`end`], as JavaCPP stores it.
pub(crate) fn end_address() -> i64 {
    // A function can have several addresses, so the address is read from a static, which has one
    // value.
    static END: extern "C" fn(*mut c_void) = end;
    END as usize as i64
}

extern "C" fn end(key: *mut c_void) {
    natptr::extend::report(catch_unwind(|| release(key.addr())).map_err(panicked));
}
