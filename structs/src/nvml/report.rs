//! The reconciliation report, with NVML's figures in it.

use pointer_service::report::Report;

use super::device::Device;
use crate::cuda;

/// [`Report::take`], with NVML's figure for this process on each device that has been opened. A
/// figure that NVML cannot give is unknown.
pub fn report() -> Report {
    cuda::Device::opened().iter().fold(Report::take(), |report, device| {
        let measured = Device::for_cuda(device).and_then(|gpu| gpu.own_bytes());
        report.with_device_bytes(device.ordinal(), measured.ok().flatten())
    })
}
