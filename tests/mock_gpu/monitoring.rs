use natptr::ErrorKind;
use natptr::cuda::DevicePointer;
use natptr::nvml::{self, GpmSample, nvmlGpmMetric_t};

use crate::mock::{self, assert_fails, with_mock};

#[test]
fn each_metric_has_a_result_of_its_own() {
    with_mock(|_| {
        let gpu = nvml::Device::new(0)?;
        // More than one batch: 0 is invalid, and 8 is unassigned.
        let mut metrics = nvmlGpmMetric_t::new(150)?;
        for id in 0..150 {
            metrics.set_position(id).set_metric_id(id)?;
        }
        assert_fails(metrics.checked_value(), ErrorKind::InvalidArgument, "not been measured");
        let start = gpu.gpm_sample()?;
        assert_fails(
            start.metrics_since(&start, metrics.set_position(0)),
            ErrorKind::InvalidArgument,
            "100ms",
        );
        std::thread::sleep(GpmSample::MIN_INTERVAL);
        assert_fails(
            nvml::Device::new(1)?.gpm_sample()?.metrics_since(&start, &metrics),
            ErrorKind::InvalidArgument,
            "different",
        );
        gpu.gpm_sample()?.metrics_since(&start, &metrics)?;

        assert_fails(
            metrics.checked_value(),
            ErrorKind::Status,
            "metric 0: nvmlGpmMetricsGet failed with NVML_ERROR_INVALID_ARGUMENT",
        );
        assert_fails(
            metrics.set_position(8).checked_value(),
            ErrorKind::Status,
            "NVML_ERROR_NOT_SUPPORTED",
        );
        assert!(metrics.metric_info_unit()?.is_null() && metrics.value()?.is_nan());
        assert_eq!(metrics.set_position(149).checked_value()?, 1490.0);
        assert_eq!(metrics.metric_info_long_name()?.put(0, b's')?.get_string()?, "song");
        Ok(())
    });
}

#[test]
fn a_process_that_nvml_does_not_list_has_unknown_memory() {
    with_mock(|device| {
        let _memory = DevicePointer::<u8>::new(4096, &device)?;
        let gpu = nvml::Device::for_cuda(&device)?;
        assert_eq!((gpu.processes()?.len(), gpu.processes()?[0].used_bytes), (20, None));
        assert_eq!((gpu.own_bytes()?, nvml::report().device_bytes(0)), (None, None));

        mock::set("listed_pid", std::process::id().into());
        let report = nvml::report();
        assert_eq!(
            (report.device_bytes(0), report.unexplained_device_bytes(0)),
            (Some(4596), Some(500))
        );

        // Another listed process does not exist here, so in a container the ids are the host's.
        mock::set("other_pid", i32::MAX.into());
        let is_on_host =
            std::fs::read_link("/proc/self/ns/pid").unwrap().ends_with("pid:[4026531836]");
        assert_eq!(gpu.own_bytes()?.is_some(), is_on_host);
        Ok(())
    });
}

#[test]
fn a_missing_symbol_fails_only_its_own_call() {
    with_mock(|device| {
        assert_fails(device.name(), ErrorKind::SymbolNotFound, "cuDeviceGetName");
        device.synchronize()
    });
}
