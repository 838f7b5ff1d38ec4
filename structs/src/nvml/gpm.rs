//! `nvmlGpmMetric_t`: performance metrics over the time between two samples.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::time::{Duration, Instant};

use bytemuck::Zeroable;
use pointer_core::extend::report;
use pointer_core::ffi::Status;
use pointer_core::{Address, BytePointer, Error, ErrorKind, Result};

use super::device::Device;
use super::sys::*;
use crate::checks::{invalid, unscoped};
use crate::handle::RawHandle;

/// The most metrics that every driver with GPM takes in one call.
const BATCH: usize = 98;

/// A GPU's performance counters at one moment. It needs a Hopper GPU or a newer one.
///
/// ```no_run
/// # use pointer_structs::nvml::*;
/// let gpu = Device::new(0)?;
/// let before = gpu.gpm_sample()?;
/// std::thread::sleep(2 * GpmSample::MIN_INTERVAL);
///
/// let mut metric = nvmlGpmMetric_t::try_default()?;
/// metric.set_metric_id(NVML_GPM_METRIC_SM_UTIL.0)?;
/// gpu.gpm_sample()?.metrics_since(&before, &metric)?;
/// println!("{} {}", metric.checked_value()?, metric.metric_info_unit()?.get_string()?);
/// # pointer_core::Result::<()>::Ok(())
/// ```
#[derive(Debug)]
pub struct GpmSample {
    device: Device,
    raw: RawHandle,
    /// The counters were read at some time between these two instants.
    taken: (Instant, Instant),
}

impl Device {
    /// Whether it has GPM counters.
    pub fn supports_gpm(&self) -> Result<bool> {
        let mut support =
            nvmlGpmSupport_t_raw { version: NVML_GPM_SUPPORT_VERSION, isSupportedDevice: 0 };
        // SAFETY: the handle is live, and the struct is of the version that it states.
        unsafe { nvmlGpmQueryDeviceSupport(self.0.get(), &mut support)? };
        Ok(support.isSupportedDevice != 0)
    }

    /// Reads the counters now.
    #[doc(alias = "nvmlGpmSampleGet")]
    pub fn gpm_sample(&self) -> Result<GpmSample> {
        // SAFETY: the out-parameter is valid.
        let raw = RawHandle::created(|raw| unsafe { nvmlGpmSampleAlloc(raw) })?;
        let mut sample = GpmSample { device: *self, raw, taken: (Instant::now(), Instant::now()) };
        // SAFETY: the handle and the sample are live.
        unsafe { nvmlGpmSampleGet(self.0.get(), raw.get())? };
        sample.taken.1 = Instant::now();
        Ok(sample)
    }
}

impl GpmSample {
    /// The shortest time between two samples. With less, the driver reports 0 as a success.
    pub const MIN_INTERVAL: Duration = Duration::from_millis(100);

    /// Fills in `metrics`, from its position to its limit, for the time between the two samples.
    ///
    /// Only each `metricId` is read. Each metric gets a status of its own, so a bad id fails alone;
    /// see [`checked_value`](nvmlGpmMetric_t::checked_value). The names and the unit are copied,
    /// and are null for a metric that failed.
    ///
    /// # Errors
    /// If the samples are of different GPUs, or closer than [`MIN_INTERVAL`](Self::MIN_INTERVAL).
    #[doc(alias = "nvmlGpmMetricsGet")]
    pub fn metrics_since(&self, earlier: &Self, metrics: &nvmlGpmMetric_t) -> Result<()> {
        let gap = |a: &Self, b: &Self| a.taken.0.saturating_duration_since(b.taken.1);
        let (interval, least) = (gap(self, earlier).max(gap(earlier, self)), Self::MIN_INTERVAL);
        if self.device != earlier.device {
            return Err(invalid("the samples are of different GPUs"));
        } else if interval < least {
            return Err(invalid(format!(
                "the samples are {interval:?} apart, and must be {least:?} or more"
            )));
        }
        let (asked, mut metric) = (metrics.as_buffer()?.to_vec()?, metrics.get_pointer(0)?);
        for batch in asked.chunks(BATCH) {
            for answer in self.query(earlier, batch)?.metrics.iter().take(batch.len()) {
                unscoped(|| store(&mut metric, answer))?;
                metric.set_position(metric.position() + 1);
            }
        }
        Ok(())
    }

    fn query(
        &self,
        earlier: &Self,
        batch: &[nvmlGpmMetric_t_raw],
    ) -> Result<Box<nvmlGpmMetricsGet_t_raw>> {
        let mut query: Box<nvmlGpmMetricsGet_t_raw> = bytemuck::zeroed_box();
        (query.version, query.numMetrics) = (NVML_GPM_METRICS_GET_VERSION, batch.len() as u32);
        (query.sample1, query.sample2) =
            (Address(earlier.raw.address()), Address(self.raw.address()));
        query
            .metrics
            .iter_mut()
            .zip(batch)
            .for_each(|(metric, asked)| metric.metricId = asked.metricId);
        // SAFETY: both samples are live, and the count is within the array.
        unsafe { nvmlGpmMetricsGet(&mut *query)? };
        Ok(query)
    }
}

fn store(metric: &mut nvmlGpmMetric_t, answer: &nvmlGpmMetric_t_raw) -> Result<()> {
    let info = answer.metricInfo;
    // For an id that it has not assigned, the driver reports success but gives no name.
    let is_unassigned = answer.nvmlReturn == NVML_SUCCESS && info.shortName == Address(0);
    let status = if is_unassigned { NVML_ERROR_NOT_SUPPORTED } else { answer.nvmlReturn };
    let (info, value) =
        if status == NVML_SUCCESS { (info, answer.value) } else { (Zeroable::zeroed(), f64::NAN) };
    let [short, long, unit] = [info.shortName, info.longName, info.unit];
    metric
        .set_nvml_return(status)?
        .set_value(value)?
        .set_metric_info_short_name(&copied(short)?)?;
    metric.set_metric_info_long_name(&copied(long)?)?.set_metric_info_unit(&copied(unit)?)?;
    Ok(())
}

/// Copies one of NVML's strings. They are read-only, and safe code can write through any
/// `BytePointer`.
fn copied(text: Address) -> Result<BytePointer> {
    if text == Address(0) {
        return Ok(BytePointer::null());
    }
    // SAFETY: the field was zeroed before the call, so NVML wrote this address. It is one of NVML's
    // string constants, which are never unloaded.
    BytePointer::from_slice(
        unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(text.0)) }.to_bytes_with_nul(),
    )
}

impl nvmlGpmMetric_t {
    /// The value, or the error that this metric's `nvmlReturn` stands for.
    pub fn checked_value(&self) -> Result<f64> {
        let metric = self.get(0)?;
        let about = |error: Error| error.context(format!("metric {}", metric.metricId));
        metric.nvmlReturn.check("nvmlGpmMetricsGet").map_err(about)?;
        match metric.metricInfo.shortName {
            Address(0) => {
                Err(about(Error::new(ErrorKind::InvalidArgument, "it has not been measured")))
            }
            _ => Ok(metric.value),
        }
    }
}

impl Drop for GpmSample {
    fn drop(&mut self) {
        // SAFETY: the sample is ours, and unused from here on.
        report(unsafe { nvmlGpmSampleFree(self.raw.get()) });
    }
}
