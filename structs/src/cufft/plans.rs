//! Owners of plans. A plan's handle is a number, so it cannot own anything itself.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use pointer_core::{Deallocator, Pointer, Result};

/// The serial number of each plan's owner. cuFFT gives a destroyed plan's handle to the next plan,
/// so the handle alone does not say whether an owner still has its plan.
static OWNERS: Mutex<BTreeMap<i32, u64>> = Mutex::new(BTreeMap::new());

pointer_core::c_library! {
    unsafe extern super::LIBCUFFT {
        // The generated function of this name calls the hook `destroying`. This one has no hook.
        unsafe fn cufftDestroy(plan: i32) -> status super::cufftResult;
    }
}

struct Owner {
    plan: i32,
    serial: u64,
    /// What the owning pointer points to.
    _cell: Vec<i32>,
}

impl Deallocator for Owner {
    fn deallocate(self: Box<Self>) -> Result<()> {
        let mut owners = OWNERS.lock();
        if owners.get(&self.plan) != Some(&self.serial) {
            return Ok(());
        }
        owners.remove(&self.plan);
        drop(owners);
        // SAFETY: the plan is live. Destroying it would have removed its entry from `OWNERS`.
        unsafe { cufftDestroy(self.plan) }
    }
}

/// Makes an owner of a plan: a pointer to the plan's handle, whose release destroys the plan. It
/// joins the current scope. If `cufftDestroy` is called first, the release does nothing more.
///
/// ```no_run
/// # use pointer_structs::cufft::*;
/// let mut handle: cufftHandle = 0;
/// // SAFETY: the plan is new, and is used only through its owner.
/// let plan = unsafe {
///     cufftPlan1d(&mut handle, 1024, CUFFT_C2C, 1)?;
///     own_plan(handle)?
/// };
/// assert_eq!(plan.get(0)?, handle);
/// # pointer_core::Result::<()>::Ok(())
/// ```
///
/// # Safety
/// The plan is live, and is not used after the owner's release, which may be on any thread.
///
/// # Errors
/// If a limit refuses the owner, the plan is destroyed.
#[track_caller]
pub unsafe fn own_plan(plan: super::cufftHandle) -> Result<Pointer<super::cufftHandle>> {
    static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
    let (serial, mut cell) = (NEXT_SERIAL.fetch_add(1, Relaxed), vec![plan]);
    OWNERS.lock().insert(plan, serial);
    let mut pointer = Pointer::from_ptr(cell.as_mut_ptr());
    pointer.set_capacity(1).set_limit(1);
    // SAFETY: the cell has one element, and only the owner's release frees it.
    unsafe { pointer.with_deallocator(Owner { plan, serial, _cell: cell }) }
}

/// The hook of the generated `cufftDestroy`, which tells a plan's owner that the plan is gone. It
/// runs before the C function, because another thread's new plan may get the same handle as soon as
/// that function returns.
pub(super) fn destroying(plan: i32) -> Result<Destroying> {
    OWNERS.lock().remove(&plan);
    Ok(Destroying)
}

pub(super) struct Destroying;

impl Destroying {
    pub(super) fn end(self, _succeeded: bool) {}
}
