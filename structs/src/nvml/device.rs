//! NVML's everyday queries.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Acquire, Ordering::Release};

use bytemuck::Zeroable;
use pointer_core::{PointerType, Result};

use super::sys::*;
use crate::checks::{invalid, text_from};
use crate::handle::RawHandle;

/// A GPU as NVML sees it. NVML starts at the first use, and is never shut down.
///
/// ```no_run
/// # use pointer_structs::nvml::Device;
/// for index in 0..Device::count()? {
///     let gpu = Device::new(index)?;
///     println!("{}: {} bytes free, {} °C", gpu.name()?, gpu.memory()?.free_bytes,
/// gpu.temperature_celsius()?); }
/// # pointer_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device(pub(super) RawHandle);

/// A GPU's memory in bytes, over all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// All that is installed.
    pub total_bytes: u64,
    /// What the driver and the firmware keep for themselves.
    pub reserved_bytes: u64,
    /// What can still be allocated.
    pub free_bytes: u64,
    /// What is allocated.
    pub used_bytes: u64,
}

/// How much of the last sampling period a GPU was busy, in percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Utilization {
    /// A kernel was running.
    pub gpu: u32,
    /// Device memory was being read or written.
    pub memory: u32,
}

/// A process that has a compute context on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id, which in a container is often the host's.
    pub pid: u32,
    /// Its memory on that GPU, if the driver tells.
    pub used_bytes: Option<u64>,
}

fn start() -> Result<()> {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Acquire) {
        // NVML counts its starts, so a race does no harm.
        nvmlInit()?;
        STARTED.store(true, Release);
    }
    Ok(())
}

impl Device {
    /// The number of GPUs, whatever `CUDA_VISIBLE_DEVICES` says.
    pub fn count() -> Result<u32> {
        let mut count = 0;
        start()?;
        nvmlDeviceGetCount(&mut count)?;
        Ok(count)
    }

    /// The GPU with this index in NVML's order, which need not be CUDA's.
    pub fn new(index: u32) -> Result<Self> {
        let count = Self::count()?;
        if index >= count {
            return Err(invalid(format!("there is no GPU {index}: NVML has {count}")));
        }
        // SAFETY: the out-parameter is valid.
        RawHandle::created(|raw| unsafe { nvmlDeviceGetHandleByIndex(index, raw) }).map(Self)
    }

    /// The GPU that a CUDA device is.
    #[cfg(feature = "cuda")]
    pub fn for_cuda(device: &crate::cuda::Device) -> Result<Self> {
        let hex: String = device.uuid()?.iter().map(|byte| format!("{byte:02x}")).collect();
        let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        start()?;
        let find = |prefix| {
            // SAFETY: the string is terminated, and the out-parameter is valid.
            RawHandle::created(|raw| unsafe {
                nvmlDeviceGetHandleByUUID(&*format!("{prefix}-{uuid}"), raw)
            })
        };
        find("GPU").or_else(|error| find("MIG").map_err(|_| error)).map(Self)
    }

    /// NVML's handle, for the generated functions.
    pub fn as_raw(&self) -> nvmlDevice_t {
        nvmlDevice_t::from_address(self.0.address())
    }

    /// The product's name.
    pub fn name(&self) -> Result<String> {
        // SAFETY: the handle is live, and the buffer has the length given.
        text_from(256, |name| unsafe { nvmlDeviceGetName(self.0.get(), name, 256) })
    }

    /// Its unique identifier, as `nvidia-smi -L` prints it.
    pub fn uuid(&self) -> Result<String> {
        // SAFETY: the handle is live, and the buffer has the length given.
        text_from(256, |uuid| unsafe { nvmlDeviceGetUUID(self.0.get(), uuid, 256) })
    }

    /// Its memory.
    pub fn memory(&self) -> Result<Memory> {
        let mut memory = nvmlMemory_v2_t_raw { version: nvmlMemory_v2, ..Zeroable::zeroed() };
        // SAFETY: the handle is live, and the struct is of the version that it states.
        unsafe { nvmlDeviceGetMemoryInfo_v2(self.0.get(), &mut memory)? };
        Ok(Memory {
            total_bytes: memory.total,
            reserved_bytes: memory.reserved,
            free_bytes: memory.free,
            used_bytes: memory.used,
        })
    }

    /// How busy it is.
    pub fn utilization(&self) -> Result<Utilization> {
        let mut rates = nvmlUtilization_t_raw::zeroed();
        // SAFETY: the handle is live, and the out-parameter is valid.
        unsafe { nvmlDeviceGetUtilizationRates(self.0.get(), &mut rates)? };
        Ok(Utilization { gpu: rates.gpu, memory: rates.memory })
    }

    /// The temperature of the chip.
    pub fn temperature_celsius(&self) -> Result<u32> {
        let mut degrees = 0u32;
        // SAFETY: the handle is live, and the out-parameter is valid.
        unsafe { nvmlDeviceGetTemperature(self.0.get(), NVML_TEMPERATURE_GPU, &mut degrees)? };
        Ok(degrees)
    }

    /// The power that the board draws.
    pub fn power_milliwatts(&self) -> Result<u32> {
        let mut milliwatts = 0u32;
        // SAFETY: the handle is live, and the out-parameter is valid.
        unsafe { nvmlDeviceGetPowerUsage(self.0.get(), &mut milliwatts)? };
        Ok(milliwatts)
    }

    /// The processes that have a compute context on it.
    pub fn processes(&self) -> Result<Vec<Process>> {
        let mut capacity = 16u32;
        loop {
            let (mut list, mut count) = (
                vec![<nvmlProcessInfo_t as PointerType>::Element::zeroed(); capacity as usize],
                capacity,
            );
            // SAFETY: the handle is live, and the list has space for `count` entries.
            match unsafe {
                nvmlDeviceGetComputeRunningProcesses(self.0.get(), &mut count, list.as_mut_slice())
            } {
                Ok(()) => {
                    let known = |bytes| Some(bytes).filter(|&bytes| bytes != u64::MAX);
                    let listed = list.iter().take(count as usize);
                    return Ok(listed
                        .map(|info| Process {
                            pid: info.pid,
                            used_bytes: known(info.usedGpuMemory),
                        })
                        .collect());
                }
                // Processes may start between two calls, hence the margin.
                Err(error)
                    if error.status_code() == Some(NVML_ERROR_INSUFFICIENT_SIZE.0.into())
                        && count > capacity =>
                {
                    capacity = count.saturating_add(16);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// This process's memory on it, the context's own included. `None` if NVML does not list the
    /// process or its memory, or lists the host's ids and not those of this container.
    pub fn own_bytes(&self) -> Result<Option<u64>> {
        let processes = self.processes()?;
        let own = processes.iter().find(|process| process.pid == std::process::id());
        Ok(own.filter(|_| has_our_ids(&processes)).and_then(|own| own.used_bytes))
    }
}

/// Whether NVML numbers processes as this one does, so that an equal id is no coincidence.
fn has_our_ids(processes: &[Process]) -> bool {
    /// The kernel gives the host's namespace this number.
    const HOST: &str = "pid:[4026531836]";
    let is_on_host = std::fs::read_link("/proc/self/ns/pid")
        .is_ok_and(|namespace| namespace.as_os_str() == HOST);
    // A process that uses the GPU is in the list. If that is under the host's id, the id is unknown
    // here.
    let exists = |process: &Process| {
        process.pid == 0 || std::fs::exists(format!("/proc/{}", process.pid)).unwrap_or(false)
    };
    is_on_host || (uses_cuda() && processes.iter().all(exists))
}

fn uses_cuda() -> bool {
    #[cfg(feature = "cuda")]
    if !crate::cuda::Device::opened().is_empty() {
        return true;
    }
    std::fs::read("/proc/self/maps")
        .is_ok_and(|maps| String::from_utf8_lossy(&maps).contains("/libcuda.so"))
}
