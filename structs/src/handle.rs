//! The driver's opaque handles, in a form that may cross threads.

use std::ffi::c_void;

use pointer_core::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawHandle(usize);

impl RawHandle {
    #[cfg(feature = "cuda")]
    pub(crate) const NULL: Self = Self(0);

    #[inline]
    pub(crate) fn new(raw: *mut c_void) -> Self {
        Self(raw.expose_provenance())
    }

    /// The handle that `create` stores in its out-parameter.
    #[inline]
    pub(crate) fn created(create: impl FnOnce(&mut *mut c_void) -> Result<()>) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        create(&mut raw)?;
        Ok(Self::new(raw))
    }

    #[inline]
    pub(crate) fn get(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub(crate) fn address(self) -> usize {
        self.0
    }
}
