//! Importing a semaphore from a file descriptor, which Windows does not have.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};

use bytemuck::Zeroable;
use pointer_core::{PointerType, Result};

use super::semaphore::Imported;
use crate::cuda::context::device::Device;
use crate::cuda::sys::*;
use crate::handle::RawHandle;

impl Device {
    /// Imports a Vulkan timeline semaphore that was exported as an opaque file descriptor.
    ///
    /// The handle lives like an allocation: it joins the current scope, and at release it is
    /// destroyed once no graph has it and the device is idle.
    #[doc(alias = "cuImportExternalSemaphore", alias = "cudaImportExternalSemaphore")]
    #[track_caller]
    pub fn import_timeline_semaphore(&self, fd: OwnedFd) -> Result<cudaExternalSemaphore_t> {
        self.import_semaphore(fd, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD)
    }

    /// Like [`import_timeline_semaphore`](Self::import_timeline_semaphore), for a binary one.
    #[track_caller]
    pub fn import_binary_semaphore(&self, fd: OwnedFd) -> Result<cudaExternalSemaphore_t> {
        self.import_semaphore(fd, CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD)
    }

    #[track_caller]
    fn import_semaphore(
        &self,
        fd: OwnedFd,
        kind: CUexternalSemaphoreHandleType,
    ) -> Result<cudaExternalSemaphore_t> {
        let mut description =
            <CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC as PointerType>::Element::zeroed();
        description.type_ = kind;
        description.handle.bytes[..size_of::<i32>()].copy_from_slice(&fd.as_raw_fd().to_ne_bytes());
        let _entered = self.enter()?;
        // SAFETY: the description is whole and names an open descriptor, which the driver checks.
        let raw =
            RawHandle::created(|raw| unsafe { cuImportExternalSemaphore(raw, &[description]) })?;
        // The driver closes the descriptor, but only when the import succeeds.
        let _ = fd.into_raw_fd();
        let handle = cudaExternalSemaphore_t::from_address(raw.address());
        // SAFETY: the capacity is 0, so no bytes are wrapped.
        unsafe { handle.with_deallocator(Imported { device: *self, raw }) }
    }
}
