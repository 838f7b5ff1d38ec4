//! `cudaExternalSemaphoreSignalNodeParams`: a graph node signals two Vulkan timeline semaphores.

use natptr::cuda::*;
use natptr::{ErrorKind, PointerPointer, Result};

use crate::proof::{Proof, check, refused};
use crate::vulkan::Vulkan;

pub fn prove(device: &Device) -> Proof {
    let mut vulkan = Vulkan::open(device.uuid()?)?;
    let semaphores = PointerPointer::new(2)?;
    for at in 0..2 {
        semaphores.put(at, &device.import_timeline_semaphore(vulkan.export_timeline()?)?)?;
    }
    let (stream, mut graph) = (Stream::new(device)?, Graph::new(device)?);
    let run = |exec: &mut GraphExec, expected: [u64; 2], when: &str| {
        exec.launch(&stream)?;
        let seen = vulkan.wait_for(&expected)?;
        stream.synchronize()?;
        check(seen == expected, format!("{when}, Vulkan reads {seen:?}"))
    };

    let first = [42, (1 << 32) + 7];
    let node = graph.add_signal_node(&[], &signalling(&semaphores, first)?)?;
    let read = graph.signal_params(&node)?;
    let is_same = read.num_ext_sems()? == 2
        && read.ext_sem_array()?.get(1)? == semaphores.get(1)?
        && read.params_array()?.set_position(1).params_fence_value()? == first[1];
    check(is_same, "the node's parameters read back")?;
    let mut exec = graph.instantiate()?;
    run(&mut exec, first, "after a launch")?;

    let second = first.map(|value| value + 1);
    exec.set_signal_params(&node, &signalling(&semaphores, second)?)?;
    run(&mut exec, second, "after an update of the executable graph")?;

    let third = first.map(|value| value + 2);
    graph.set_signal_params(&node, &signalling(&semaphores, third)?)?;
    run(&mut graph.instantiate()?, third, "after setting the node's parameters")?;

    let mut params = signalling(&semaphores, third)?;
    refused(
        graph.add_signal_node(&[], params.set_num_ext_sems(3)?),
        ErrorKind::OutOfBounds,
        "a count of 3",
    )?;
    semaphores.put(1, &cudaExternalSemaphore_t::null())?;
    refused(
        graph.add_signal_node(&[], params.set_num_ext_sems(2)?),
        ErrorKind::NullPointer,
        "a null handle",
    )
}

fn signalling(
    semaphores: &PointerPointer,
    values: [u64; 2],
) -> Result<cudaExternalSemaphoreSignalNodeParams> {
    let mut signals = cudaExternalSemaphoreSignalParams::new(2)?;
    signals
        .set_position(1)
        .set_params_fence_value(values[1])?
        .set_position(0)
        .set_params_fence_value(values[0])?;
    let mut params = cudaExternalSemaphoreSignalNodeParams::try_default()?;
    params.set_ext_sem_array(semaphores)?.set_params_array(&signals)?.set_num_ext_sems(2)?;
    Ok(params)
}
