//! Prints each GPU's state and GPM metrics through NVML's C functions, as it is done with JavaCPP.
//!
//! Usage: `gpu_monitor [ROUNDS]`. Each round takes half a second, and prints a CSV line per GPU.

#![allow(unsafe_code)]

use std::process::ExitCode;
use std::time::Duration;

use natptr::Result;
use natptr::nvml::*;
use natptr::prelude::*;

const METRICS: [nvmlGpmMetricId_t; 3] =
    [NVML_GPM_METRIC_SM_UTIL, NVML_GPM_METRIC_SM_OCCUPANCY, NVML_GPM_METRIC_DRAM_BW_UTIL];

fn describe(index: u32) -> Result<String> {
    let _scope = PointerScope::open();
    // SAFETY: NVML is started, and each buffer and struct has the size or the version given.
    unsafe {
        let mut device = nvmlDevice_t::null();
        nvmlDeviceGetHandleByIndex_v2(index, &mut device)?;
        let mut name = BytePointer::new(96)?;
        nvmlDeviceGetName(&device, &name, 96)?;
        let mut memory = nvmlMemory_v2_t::try_default()?;
        nvmlDeviceGetMemoryInfo_v2(&device, &*memory.set_version(nvmlMemory_v2)?)?;
        let (degrees, milliwatts) = (IntPointer::new(1)?, IntPointer::new(1)?);
        nvmlDeviceGetTemperature(&device, NVML_TEMPERATURE_GPU, &degrees)?;
        nvmlDeviceGetPowerUsage(&device, &milliwatts)?;

        let (name, total, used) =
            (name.set_limit(0).get_string()?, memory.total()? >> 20, memory.used()? >> 20);
        let (degrees, watts) = (degrees.get(0)?, milliwatts.get(0)? / 1000);
        let metrics =
            gpm_metrics(&device).unwrap_or_else(|error| format!("no GPM metrics: {error}"));
        Ok(format!("{index}, {name}, {total}, {used}, {degrees}, {watts}, {metrics}"))
    }
}

/// # Safety
/// `device` is a handle from NVML.
unsafe fn gpm_metrics(device: &nvmlDevice_t) -> Result<String> {
    let mut get = nvmlGpmMetricsGet_t::try_default()?;
    get.set_version(NVML_GPM_METRICS_GET_VERSION)?.set_num_metrics(METRICS.len() as u32)?;
    for (i, id) in METRICS.iter().enumerate() {
        get.metrics()?.set_position(i).set_metric_id(id.0)?;
    }
    let (mut first, mut second) = (nvmlGpmSample_t::null(), nvmlGpmSample_t::null());
    // SAFETY: the samples are freed last, and NVML's strings are constants that are only read.
    unsafe {
        nvmlGpmSampleAlloc(&mut first)?;
        nvmlGpmSampleAlloc(&mut second)?;
        let measured = nvmlGpmSampleGet(device, &first).and_then(|()| {
            std::thread::sleep(Duration::from_millis(500));
            nvmlGpmSampleGet(device, &second)?;
            nvmlGpmMetricsGet(&*get.set_sample1(&first)?.set_sample2(&second)?)
        });
        nvmlGpmSampleFree(&first)?;
        nvmlGpmSampleFree(&second)?;
        measured?;

        let mut columns = Vec::new();
        for i in 0..METRICS.len() {
            let metric = get.metrics()?.get_pointer(i)?;
            let value = metric.checked_value()?;
            let name = metric.metric_info_short_name()?.assume_string()?.get_string()?;
            let unit = metric.metric_info_unit()?.assume_string()?.get_string()?;
            columns.push(format!("{name} {value:.0} {unit}"));
        }
        Ok(columns.join(", "))
    }
}

fn monitor(rounds: u32) -> Result<()> {
    nvmlInit_v2()?;
    let count = IntPointer::new(1)?;
    nvmlDeviceGetCount_v2(&count)?;
    println!("index, name, total MiB, used MiB, degrees C, watts, GPM metrics");
    for _ in 0..rounds {
        for index in 0..count.get(0)? as u32 {
            println!("{}", describe(index)?);
        }
    }
    // SAFETY: no handle is used afterwards.
    unsafe { nvmlShutdown() }
}

fn main() -> ExitCode {
    let Ok(rounds) = std::env::args().nth(1).map_or(Ok(1), |rounds| rounds.parse()) else {
        eprintln!("usage: gpu_monitor [ROUNDS]");
        return ExitCode::from(2);
    };
    monitor(rounds)
        .map_err(|error| eprintln!("gpu_monitor: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
