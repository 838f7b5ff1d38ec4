//! Each call into the driver fails in turn.

use std::fs::File;

use natptr::cuda::*;
use natptr::npp::NppStreamContext;
use natptr::prelude::*;
use natptr::{ErrorKind, Result, nvml};

use crate::mock::{self, assert_nothing_is_left, eventually, with_mock};

fn memory_and_kernels() -> Result<()> {
    let device = Device::new(1)?;
    let (first, second) = (Stream::new(&device)?, Stream::new(&device)?);
    let (host, plain) = (device.pinned::<u8>(64)?, DevicePointer::from_slice(&[1u8; 64], &device)?);
    drop(DevicePointer::<u8>::new_on(64, &first)?);
    let pooled = DevicePointer::new_on(64, &second)?;
    first.copy(&pooled, &plain)?;
    let kernel = Library::load(&device, &Image::from_ptx("")?)?.kernel("store")?;
    unsafe {
        kernel.launch(
            &second,
            LaunchConfig::linear(1, 1),
            &[Arg::write(&pooled), Arg::value(&9)],
        )?
    };
    first.copy(&host, &pooled)?;
    first.record()?.synchronize()?;
    assert_eq!((host.get(0)?, host.get(1)?, pooled.to_vec()?[0]), (9, 1, 9));
    first.set_access_policy(
        cudaAccessPolicyWindow::try_default()?.set_base_ptr(&plain)?.set_num_bytes(64)?,
    )?;
    NppStreamContext::for_stream(&first).map(drop)
}

fn captures() -> Result<()> {
    let device = Device::new(0)?;
    let (host, stream) = (device.pinned::<u8>(64)?, Stream::new(&device)?);
    let (graph, ()) = Graph::capture(&device, |stream| {
        let scratch = DevicePointer::<u8>::new_on(64, stream)?;
        stream.fill(&scratch, 3)?;
        stream.copy(&host, &scratch)
    })?;
    graph.instantiate()?.launch(&stream)?;
    stream.synchronize()?;
    eventually(|| host.get(63).is_ok());
    assert_eq!(host.get(63)?, 3);
    Ok(())
}

fn graphs_and_monitoring() -> Result<()> {
    let device = Device::new(0)?;
    let semaphore = device.import_timeline_semaphore(File::open("/dev/null").unwrap().into())?;
    let mut params = cudaExternalSemaphoreSignalNodeParams::try_default()?;
    params.set_ext_sem_array(PointerPointer::new(1)?.put(0, &semaphore)?)?.set_num_ext_sems(1)?;
    params.set_params_array(&cudaExternalSemaphoreSignalParams::new(1)?)?;
    let mut graph = Graph::new(&device)?;
    graph.add_signal_node(&[], &params)?;
    graph.instantiate()?.launch(device.default_stream())?;
    let gpu = nvml::Device::new(0)?;
    gpu.gpm_sample().and(gpu.processes()).map(drop)
}

/// Leaves out the files of `/proc`, which the runtime keeps open on purpose.
fn open_descriptors() -> usize {
    let files = std::fs::read_dir("/proc/self/fd").unwrap();
    files
        .filter(|file| !file.as_ref().unwrap().path().read_link().unwrap().starts_with("/proc"))
        .count()
}

fn fail_each_call_of(work: fn() -> Result<()>) -> Result<()> {
    let (descriptors, mut failures) = (open_descriptors(), 0);
    for call in 1.. {
        let failing = mock::get("calls") + call;
        mock::set("failing_call", failing);
        if let Err(error) = work() {
            assert_eq!(
                (error.kind(), error.status_code()),
                (ErrorKind::Status, Some(999)),
                "call {call}: {error}"
            );
            failures += 1;
        }
        assert_nothing_is_left();
        assert_eq!(open_descriptors(), descriptors, "call {call}");
        natptr::take_faults()
            .iter()
            .for_each(|fault| assert_eq!(fault.status_code(), Some(999), "{fault}"));
        if mock::get("calls") < failing {
            break;
        }
    }
    assert!(failures > 10, "only {failures} calls failed");
    Ok(())
}

#[test]
fn memory_and_kernels_survive_each_failure() {
    with_mock(|_| fail_each_call_of(memory_and_kernels));
}

#[test]
fn captures_survive_each_failure() {
    with_mock(|_| fail_each_call_of(captures));
}

#[test]
fn graphs_and_monitoring_survive_each_failure() {
    with_mock(|_| fail_each_call_of(graphs_and_monitoring));
}
