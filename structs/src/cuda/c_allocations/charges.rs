//! The setting that turns charging on, and the table of the charges of live C allocations.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use pointer_core::extend::cache::{PinnedBytes, admit_pinned, counts_overhead};
use pointer_core::{Budget, MemoryKind, Reservation, Result};

use crate::cuda::files::LIBCUDA;
use crate::handle::RawHandle;

pointer_core::c_library! {
    unsafe extern LIBCUDA {
        unsafe fn cuCtxGetDevice(device: *mut i32) -> i32;
        unsafe fn cuCtxGetCurrent(context: *mut *mut c_void) -> i32;
        unsafe fn cuCtxGetId(context: *mut c_void, id: *mut u64) -> i32;
    }
}

/// The driver's smallest allocation.
const GRANULE: u64 = 512;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// Whether charging has ever been on. Until then there are no charges, and a free skips the table.
static WAS_ON: AtomicBool = AtomicBool::new(false);
static CHARGES: Mutex<BTreeMap<Key, Entry>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Set while natptr allocates or frees memory that it accounts for itself. See `uncharged`.
    static IS_OWN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// What a charge is filed under.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::cuda) enum Key {
    /// An address, or the handle of an array.
    InContext(usize),
    /// An address in one of the driver's pools, which outlive contexts.
    Pooled(usize),
    /// The handle of physical pages from `cuMemCreate`. The driver frees the pages once the handle
    /// is released and all their mappings are gone.
    Pages(usize),
    /// The address at which physical pages are mapped. The mapping shares the pages' charge.
    Mapping(usize),
}

/// The charge of one allocation. Its bytes are refunded when the last clone is dropped.
#[derive(Clone)]
pub(in crate::cuda) struct Entry {
    _charge: Arc<(Reservation, Option<PinnedBytes>)>,
    /// The context that the allocation belongs to. Destroying or resetting the context frees it.
    pub(super) context: Option<Context>,
}

#[derive(Clone, Copy)]
pub(super) struct Context {
    pub(super) raw: RawHandle,
    pub(super) device: i32,
    id: Option<u64>,
}

/// Whether the generated allocation functions charge the current budget. It starts off.
pub fn charges_c_allocations() -> bool {
    IS_ON.load(Relaxed)
}

/// Makes the generated `cudaMalloc`, `cudaMallocHost`, `cuMemAlloc` and their relatives charge the
/// current [`Budget`], under their call site. Over a limit they fail before the driver is called.
///
/// An allocation is refunded by its generated free or by the end of its context, on any thread, and
/// even after this is turned off again. Calls that other libraries make are not seen.
pub fn set_charge_c_allocations(on: bool) {
    WAS_ON.fetch_or(on, Relaxed);
    IS_ON.store(on, Relaxed);
}

/// Runs `call` with the hooks' charging turned off, for memory that natptr accounts for itself.
pub(in crate::cuda) fn uncharged<R>(call: impl FnOnce() -> R) -> R {
    let was_own = IS_OWN_CALL.replace(true);
    let result = call();
    IS_OWN_CALL.set(was_own);
    result
}

/// Refunds an allocation that is about to be charged in another way.
pub(in crate::cuda) fn forget(address: usize) {
    drop(take_allocation(address));
}

/// Takes an allocation's entry out of the table. `name` is its address, or an array's handle.
pub(super) fn take_allocation(name: usize) -> Vec<(Key, Entry)> {
    [Key::InContext(name), Key::Pooled(name)].into_iter().flat_map(|key| take(key..=key)).collect()
}

pub(super) fn is_charging() -> bool {
    charges_c_allocations() && !IS_OWN_CALL.get()
}

pub(super) fn may_have_charges() -> bool {
    WAS_ON.load(Relaxed) && !IS_OWN_CALL.get()
}

impl Entry {
    #[track_caller]
    pub(super) fn charge(kind: MemoryKind, bytes: u64) -> Result<Self> {
        let rounded = || bytes.checked_next_multiple_of(GRANULE).unwrap_or(bytes);
        let bytes = if counts_overhead() { rounded() } else { bytes };
        let charge = Budget::current().reserve(kind, bytes)?;
        let pinned = (kind == MemoryKind::Pinned).then(|| admit_pinned(bytes)).transpose()?;
        Ok(Self { _charge: Arc::new((charge, pinned)), context: None })
    }
}

pub(super) fn find(key: Key) -> Option<Entry> {
    may_have_charges().then(|| CHARGES.lock().get(&key).cloned())?
}

/// Files `entry` under `key`. An entry that it replaces is dropped outside the lock, because a
/// refund can run a waiter's code.
pub(super) fn put(key: Key, entry: Entry) {
    let stale = CHARGES.lock().insert(key, entry);
    drop(stale);
}

pub(super) fn take(keys: impl RangeBounds<Key>) -> Vec<(Key, Entry)> {
    take_if(keys, |_| true)
}

pub(super) fn take_if(
    keys: impl RangeBounds<Key>,
    wanted: impl Fn(&Entry) -> bool,
) -> Vec<(Key, Entry)> {
    if !may_have_charges() {
        return Vec::new();
    }
    let mut charges = CHARGES.lock();
    let keys: Vec<Key> =
        charges.range(keys).filter(|(_, entry)| wanted(entry)).map(|(&key, _)| key).collect();
    keys.iter().filter_map(|key| charges.remove_entry(key)).collect()
}

/// The device of the current context. If no context is current, the answer is device 0, which the
/// runtime is about to choose.
pub(super) fn current_device() -> i32 {
    let mut device = 0i32;
    // SAFETY: the out-parameter is valid.
    let status = unsafe { cuCtxGetDevice(&mut device) };
    if matches!(status, Ok(0)) { device } else { 0 }
}

impl Context {
    pub(super) fn current() -> Option<Self> {
        // SAFETY: the out-parameter is valid.
        let raw = RawHandle::created(|raw| unsafe { cuCtxGetCurrent(raw) }.map(drop)).ok()?;
        (raw != RawHandle::NULL).then(|| Self { raw, device: current_device(), id: id_of(raw) })
    }

    /// Whether the context was reset since the allocation. A driver before 12.0 has no
    /// context ids to compare, so there the answer is always yes.
    pub(super) fn was_reset(&self) -> bool {
        self.id.is_none() || id_of(self.raw) != self.id
    }
}

fn id_of(context: RawHandle) -> Option<u64> {
    let mut id = 0u64;
    // SAFETY: the handle is of a context that was not destroyed, because destroying a context
    // removes its entries. The out-parameter is valid.
    matches!(unsafe { cuCtxGetId(context.get(), &mut id) }, Ok(0)).then_some(id)
}
