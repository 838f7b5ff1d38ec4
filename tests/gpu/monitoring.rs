use std::process::Command;

use natptr::nvml::{self, GpmSample, nvmlGpmMetric_t};

use crate::on_gpu;

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_queries_agree_with_nvidia_smi() {
    on_gpu(|device, _| {
        let gpu = nvml::Device::for_cuda(&device)?;
        let query = "--query-gpu=name,memory.total,memory.used,temperature.gpu,power.draw";
        let output = Command::new("nvidia-smi")
            .args([query, "--format=csv,noheader,nounits", "-i", &gpu.uuid()?])
            .output();
        let line = String::from_utf8(output.unwrap().stdout).unwrap();
        let columns: Vec<&str> = line.trim().split(", ").collect();
        assert_eq!([gpu.name()?, device.name()?], [columns[0]; 2]);

        let memory = gpu.memory()?;
        let ours = [
            memory.total_bytes >> 20,
            memory.used_bytes >> 20,
            gpu.temperature_celsius()?.into(),
            (gpu.power_milliwatts()? / 1000).into(),
        ];
        for ((ours, theirs), tolerance) in
            ours.into_iter().zip(&columns[1..]).zip([1.0, 4.0, 5.0, 150.0])
        {
            assert!(
                (ours as f64 - theirs.parse::<f64>().unwrap()).abs() <= tolerance,
                "{ours} against {line}"
            );
        }
        assert!(gpu.utilization()?.gpu <= 100);
        assert_eq!(nvml::Device::new(0)?, gpu);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU with GPM counters"]
fn every_metric_id_gets_a_result_of_its_own() {
    on_gpu(|device, _| {
        let (gpu, mut metrics) = (nvml::Device::for_cuda(&device)?, nvmlGpmMetric_t::new(300)?);
        for id in 0..300 {
            metrics.set_position(id).set_metric_id(id)?;
        }
        let start = gpu.gpm_sample()?;
        std::thread::sleep(GpmSample::MIN_INTERVAL);
        gpu.gpm_sample()?.metrics_since(&start, metrics.set_position(0))?;
        let works = [0, 1, 2, 8, 12].map(|id| metrics.set_position(id).checked_value().is_ok());
        assert_eq!(works, [false, true, true, false, true], "0 is invalid, and 8 is unassigned");
        Ok(())
    });
}
