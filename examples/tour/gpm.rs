//! `nvmlGpmMetric_t`: SM utilisation when idle and under a kernel.

use std::thread::sleep;
use std::time::Duration;

use natptr::cuda::{Device, Stream};
use natptr::nvml::{self, GpmSample, NVML_GPM_METRIC_SM_UTIL, nvmlGpmMetric_t};
use natptr::{ErrorKind, Result};

use crate::kernels::Kernels;
use crate::proof::{Proof, Stop, check, refused};

const INTERVAL: Duration = GpmSample::MIN_INTERVAL.saturating_mul(2);
const BAD_ID: u32 = 9999;

pub fn prove(device: &Device) -> Proof {
    let gpu = nvml::Device::for_cuda(device)?;
    if !gpu.supports_gpm().unwrap_or(false) {
        return Err(Stop::Skipped(format!("{} has no GPM counters", gpu.name()?)));
    }
    let (kernels, stream) = (Kernels::load(device)?, Stream::new(device)?);
    let idle = measure(&gpu)?.checked_value()?;
    kernels.spin(&stream, 6 * INTERVAL)?;
    // A sample lags behind, and the first must not date from before the kernel.
    sleep(3 * INTERVAL);
    let busy = measure(&gpu)?;
    stream.synchronize()?;

    let (value, unit) = (busy.checked_value()?, busy.metric_info_unit()?.get_string()?);
    let (short, long) =
        (busy.metric_info_short_name()?.get_string()?, busy.metric_info_long_name()?.get_string()?);
    check(
        !short.is_empty() && !long.is_empty() && unit == "%",
        format!("the metric is {short:?}, {long:?}"),
    )?;
    check(
        value > 80.0 && idle < 20.0,
        format!("{value:.0}{unit} under a kernel, {idle:.0}{unit} when idle"),
    )?;
    refused(busy.get_pointer(1)?.checked_value(), ErrorKind::Status, "a bad id beside it")?;
    let too_close = gpu.gpm_sample()?.metrics_since(&gpu.gpm_sample()?, &busy);
    refused(too_close, ErrorKind::InvalidArgument, "two samples at once")
}

fn measure(gpu: &nvml::Device) -> Result<nvmlGpmMetric_t> {
    let mut metrics = nvmlGpmMetric_t::new(2)?;
    metrics
        .set_position(1)
        .set_metric_id(BAD_ID)?
        .set_position(0)
        .set_metric_id(NVML_GPM_METRIC_SM_UTIL.0)?;
    let start = gpu.gpm_sample()?;
    sleep(INTERVAL);
    gpu.gpm_sample()?.metrics_since(&start, &metrics)?;
    Ok(metrics)
}
