//! The switch, and the charges of the live blocks.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use pointer_core::backend::cache::{PinnedBytes, admit_pinned, counts_overhead};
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

/// The driver's smallest block.
const GRANULE: u64 = 512;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// Frees look for a charge only after the switch has been on.
static WAS_ON: AtomicBool = AtomicBool::new(false);
static CHARGES: Mutex<BTreeMap<Key, Entry>> = Mutex::new(BTreeMap::new());

thread_local! {
    static IS_OWN_CALL: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::cuda) enum Key {
    /// An address, or the handle of an array.
    Block(usize),
    /// An address in one of the driver's pools, which outlive contexts.
    Pooled(usize),
    /// The handle of physical pages. They are freed when it and all their mappings are gone.
    Pages(usize),
    Mapping(usize),
}

#[derive(Clone)]
pub(in crate::cuda) struct Entry {
    _charge: Arc<(Reservation, Option<PinnedBytes>)>,
    /// The context whose end frees the block.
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
/// A block is refunded by its generated free or by the end of its context, on any thread, and even
/// after this is turned off again. Calls that other libraries make are not seen.
pub fn set_charge_c_allocations(on: bool) {
    WAS_ON.fetch_or(on, Relaxed);
    IS_ON.store(on, Relaxed);
}

/// Makes calls for memory that natptr accounts for itself.
pub(in crate::cuda) fn uncharged<R>(call: impl FnOnce() -> R) -> R {
    let was_own = IS_OWN_CALL.replace(true);
    let result = call();
    IS_OWN_CALL.set(was_own);
    result
}

/// Refunds a block that is about to be charged in another way.
pub(in crate::cuda) fn forget(address: usize) {
    drop(take_block(address));
}

pub(super) fn take_block(name: usize) -> Vec<(Key, Entry)> {
    [Key::Block(name), Key::Pooled(name)].into_iter().flat_map(|key| take(key..=key)).collect()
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

/// Entries are dropped outside the lock, because a refund can run a waiter's code.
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

/// The device of the current context. Without one, the runtime is about to choose the first.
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

    /// A driver before 12.0 cannot tell, and then any reset counts.
    pub(super) fn was_reset(&self) -> bool {
        self.id.is_none() || id_of(self.raw) != self.id
    }
}

fn id_of(context: RawHandle) -> Option<u64> {
    let mut id = 0u64;
    // SAFETY: the entries of a destroyed context are gone, and the out-parameter is valid.
    matches!(unsafe { cuCtxGetId(context.get(), &mut id) }, Ok(0)).then_some(id)
}
