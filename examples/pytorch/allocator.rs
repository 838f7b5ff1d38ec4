//! natptr as PyTorch's pluggable allocator, with a budget for each tenant. `train.py` uses it.
//!
//! A tenant is known by its stream. Autograd runs each backward operation on the stream of its
//! forward one, so the allocations of autograd's own thread reach the right budget.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use natptr::cuda::{Device, DevicePointer, Stream, Use};
use natptr::{Budget, Error, ErrorKind, Result};

struct Tenant {
    stream: Stream,
    budget: Budget,
}

/// By device and stream. PyTorch never destroys its streams, so a tenant lives for ever too.
static TENANTS: Mutex<BTreeMap<(u16, usize), &'static Tenant>> = Mutex::new(BTreeMap::new());
static BLOCKS: LazyLock<Mutex<HashMap<usize, DevicePointer<u8>>>> = LazyLock::new(Mutex::default);

thread_local! {
    /// The last failure's message, and whether it was for want of memory.
    static FAILURE: RefCell<(CString, bool)> = RefCell::default();
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// `stream` is a stream of the device that is never destroyed.
unsafe fn tenant(device: u16, stream: *mut c_void, name: &str) -> Result<&'static Tenant> {
    let mut tenants = lock(&TENANTS);
    if let Some(tenant) = tenants.get(&(device, stream.addr())) {
        return Ok(tenant);
    }
    // SAFETY: the caller's promise.
    let own = unsafe { Stream::from_ptr(&Device::new(device)?, stream, ()) };
    let tenant = Box::leak(Box::new(Tenant { stream: own, budget: Budget::root().child(name) }));
    Ok(tenants.entry((device, stream.addr())).or_insert(tenant))
}

fn noting_failure<T>(outcome: Result<T>) -> Option<T> {
    let note = |error: &Error| {
        let lacks_memory =
            matches!(error.kind(), ErrorKind::LimitExceeded | ErrorKind::OutOfMemory);
        FAILURE.set((CString::new(error.to_string()).unwrap_or_default(), lacks_memory));
    };
    outcome.inspect_err(note).ok()
}

/// Limits what is allocated on `stream`. The name counts if the stream has not allocated yet.
///
/// # Safety
/// `stream` is one of PyTorch's streams on `device`, and `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn natptr_set_tenant(
    device: u16,
    stream: *mut c_void,
    name: *const c_char,
    limit: u64,
) -> bool {
    // SAFETY: the caller's promise.
    let tenant = unsafe { tenant(device, stream, &CStr::from_ptr(name).to_string_lossy()) };
    let limit = |tenant: &Tenant| {
        tenant.budget.set_limit_for(tenant.stream.device().memory_kind(), Some(limit))
    };
    noting_failure(tenant.map(limit)).is_some()
}

/// The bytes that are allocated on `stream`.
#[unsafe(no_mangle)]
pub extern "C" fn natptr_used_bytes(device: u16, stream: *mut c_void) -> u64 {
    let tenant = lock(&TENANTS).get(&(device, stream.addr())).copied();
    tenant.map_or(0, |it| it.budget.usage(it.stream.device().memory_kind()).used_bytes())
}

/// Null if it fails, and then [`natptr_failure`] says why.
///
/// # Safety
/// `stream` is one of PyTorch's streams on `device`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn natptr_allocate(
    bytes: usize,
    device: u16,
    stream: *mut c_void,
) -> *mut c_void {
    // SAFETY: the caller's promise.
    let block = unsafe { tenant(device, stream, "pytorch") }.and_then(|tenant| {
        let _entered = tenant.budget.enter();
        DevicePointer::<u8>::new_unzeroed_on(bytes, &tenant.stream)
    });
    noting_failure(block).map_or(std::ptr::null_mut(), |block| {
        let address = block.address();
        lock(&BLOCKS).insert(address, block);
        std::ptr::without_provenance_mut(address)
    })
}

/// Frees a block in the order of the streams that used it.
#[unsafe(no_mangle)]
pub extern "C" fn natptr_free(address: *mut c_void) {
    let block = lock(&BLOCKS).remove(&address.addr());
    drop(block);
}

/// `Tensor.record_stream`: keeps a block from reuse until `stream` has finished with it.
///
/// # Safety
/// `stream` is one of PyTorch's streams on the block's device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn natptr_record_stream(address: *mut c_void, stream: *mut c_void) -> bool {
    let Some(block) = lock(&BLOCKS).get(&address.addr()).cloned() else { return true };
    // SAFETY: the caller's promise.
    let user =
        block.device().and_then(|device| unsafe { tenant(device.ordinal(), stream, "pytorch") });
    noting_failure(user.and_then(|user| user.stream.enqueue(&[Use::read(&block)], || Ok(()))))
        .is_some()
}

/// The message of this thread's last failure, which is valid until its next one.
#[unsafe(no_mangle)]
pub extern "C" fn natptr_failure(lacks_memory: &mut bool) -> *const c_char {
    FAILURE.with_borrow(|failure| {
        *lacks_memory = failure.1;
        failure.0.as_ptr()
    })
}
