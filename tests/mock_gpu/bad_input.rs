//! Input that would crash the real driver, or that it would wrongly accept.

use std::fs::File;

use natptr::ErrorKind::*;
use natptr::Result;
use natptr::cuda::*;
use natptr::npp::NppStreamContext;
use natptr::prelude::*;

use crate::mock::{self, assert_fails, with_mock};

#[test]
fn sizes_and_ranges() {
    with_mock(|device| {
        let stream = Stream::new(&device)?;
        assert_fails(Device::new(2), InvalidArgument, "there is no device 2");
        assert_fails(
            DevicePointer::<u64>::new(usize::MAX / 4, &device),
            InvalidArgument,
            "overflows",
        );
        assert_fails(
            DevicePointer::<u8>::new_on(isize::MAX as usize, &stream),
            OutOfMemory,
            "cuMemAlloc",
        );
        assert_eq!(DevicePointer::<u8>::new(0, &device)?.zero()?.to_vec()?.len(), 0);
        assert_eq!(DevicePointer::<u8>::new_on(0, &stream)?.to_vec()?.len(), 0);

        let (memory, host) = (DevicePointer::<u8>::new(8, &device)?, BytePointer::new(9)?);
        assert_fails(stream.copy(&memory, &host), OutOfBounds, "the target: 9 bytes");
        assert_fails(stream.copy(&host, &BytePointer::new(1)?), InvalidArgument, "both sides");
        assert_fails(
            stream.copy(&memory, &memory.get_pointer(4)?.set_limit(4).get_pointer(-1)?),
            InvalidArgument,
            "overlap",
        );
        assert_fails(stream.copy(&memory, &BytePointer::null()), NullPointer, "the source");
        assert_fails(memory.put_slice(&[0; 9]), OutOfBounds, "9 bytes");
        assert_fails(
            Stream::new(&Device::new(1)?)?.fill(&memory, 0),
            InvalidArgument,
            "is on Device(0)",
        );
        assert_fails(memory.clone().set_limit(usize::MAX).to_vec(), OutOfBounds, "outside");
        assert_fails(memory.clone().set_limit(0).set_position(1).to_vec(), InvalidArgument, "past");
        let bare = DevicePointer::<u8>::from_pointer(Pointer::from_address(memory.address()));
        assert_fails(unsafe { bare.with_destructor(libc::free) }, InvalidArgument, "from_raw");
        let guard = host.read()?;
        assert_fails(memory.copy_to(&host), Borrowed, "read guard");
        drop(guard);
        memory.copy_to(&host).map(drop)
    });
}

#[test]
fn access_policy_windows() {
    with_mock(|device| {
        let (stream, memory) = (Stream::new(&device)?, DevicePointer::<u8>::new(256, &device)?);
        let good = || -> Result<_> {
            let mut window = cudaAccessPolicyWindow::try_default()?;
            window.set_base_ptr(&memory)?.set_num_bytes(256)?.set_hit_ratio(0.6)?;
            Ok(window)
        };
        let refused = |window: &cudaAccessPolicyWindow, kind, words| {
            assert_fails(stream.set_access_policy(window), kind, words)
        };
        for ratio in [f32::NAN, -0.1, 1.1, f32::INFINITY] {
            refused(good()?.set_hit_ratio(ratio)?, InvalidArgument, "hitRatio");
        }
        refused(good()?.set_hit_prop(cudaAccessProperty(3))?, InvalidArgument, "hitProp");
        refused(good()?.set_miss_prop(cudaAccessPropertyPersisting)?, InvalidArgument, "missProp");
        refused(good()?.set_num_bytes(257)?, OutOfBounds, "base_ptr: 257 bytes");
        refused(good()?.set_num_bytes(usize::MAX)?, InvalidArgument, "largest window");
        refused(good()?.set_base_ptr(&BytePointer::null())?, NullPointer, "base_ptr");
        refused(good()?.set_base_ptr(&BytePointer::new(256)?)?, InvalidArgument, "host memory");
        refused(good()?.set_base_ptr(&BytePointer::from_address(4096))?, Inaccessible, "base_ptr");
        refused(
            good()?.set_base_ptr(&memory.get_pointer(1)?)?.set_num_bytes(8)?,
            InvalidArgument,
            "multiple of 16",
        );
        refused(&cudaAccessPolicyWindow::null(), NullPointer, "null");

        let window = good()?;
        stream.set_access_policy(&window)?;
        assert_eq!(stream.access_policy()?.base_ptr()?.address(), memory.address());
        memory.close();
        refused(&window, Released, "base_ptr");
        natptr::deallocate_references();
        assert_eq!(mock::get("device_bytes"), 256, "the stream's policy still names the memory");
        stream.set_access_policy(&cudaAccessPolicyWindow::try_default()?)?;
        natptr::deallocate_references();
        assert_eq!(mock::get("device_bytes"), 0);
        Ok(())
    });
}

#[test]
fn signal_node_parameters() {
    with_mock(|device| {
        let import = |device: Device| {
            device.import_timeline_semaphore(File::open("/dev/null").unwrap().into())
        };
        let (semaphores, mut values) =
            (PointerPointer::new(2)?, cudaExternalSemaphoreSignalParams::new(1)?);
        let (mut params, mut graph) =
            (cudaExternalSemaphoreSignalNodeParams::try_default()?, Graph::new(&device)?);
        let mut add =
            |params: &cudaExternalSemaphoreSignalNodeParams| graph.add_signal_node(&[], params);

        assert_fails(add(params.set_num_ext_sems(1)?), NullPointer, "extSemArray[0]");
        assert_fails(add(params.set_ext_sem_array(&semaphores)?), NullPointer, "extSemArray[0]");
        for stranger in [Pointer::from_address(4096), BytePointer::new(8)?.cast::<Pointer>()] {
            semaphores.put(0, &stranger)?;
            assert_fails(add(&params), InvalidArgument, "not a semaphore");
        }
        semaphores.put(0, &import(Device::new(1)?)?)?;
        assert_fails(add(&params), InvalidArgument, "is of Device(1)");
        let semaphore = import(device)?;
        semaphores.put(0, &semaphore)?.put(1, &semaphore)?;
        assert_fails(add(&params), NullPointer, "paramsArray[0]");
        assert_fails(
            add(params.set_params_array(values.set_flags(4)?)?),
            InvalidArgument,
            "must be 0",
        );
        values.set_flags(0)?;
        assert_fails(add(params.set_num_ext_sems(u32::MAX)?), OutOfBounds, "paramsArray[1]");
        let node = add(params.set_num_ext_sems(1)?)?;

        assert_fails(
            Graph::new(&device)?.add_signal_node(&[node], &params),
            InvalidArgument,
            "another graph",
        );
        let mut exec = graph.instantiate()?;
        assert_fails(
            exec.set_signal_params(&node, params.set_num_ext_sems(0)?),
            InvalidArgument,
            "from 1 to 0",
        );
        semaphore.close();
        assert_fails(
            graph.set_signal_params(&node, params.set_num_ext_sems(1)?),
            Released,
            "extSemArray[0]",
        );
        natptr::deallocate_references();
        let with_semaphore = mock::get("live_objects");
        drop((graph, exec));
        natptr::deallocate_references();
        assert_eq!(
            mock::get("live_objects"),
            with_semaphore - 3,
            "the graphs kept the semaphore until now"
        );
        Ok(())
    });
}

#[test]
fn images_tables_and_launches() {
    with_mock(|device| {
        assert_fails(Image::from_ptx("\x7fELF"), InvalidArgument, "control character");
        let (image, window) = (Image::from_ptx("")?, BytePointer::new(16)?);
        let mut table = CUlibraryHostUniversalFunctionAndDataTable::try_default()?;
        let load = |table: &CUlibraryHostUniversalFunctionAndDataTable| {
            Library::load_unified(&device, &image, table)
        };
        assert_fails(
            load(&CUlibraryHostUniversalFunctionAndDataTable::null()),
            NullPointer,
            "null",
        );
        assert_fails(load(table.set_data_window_size(4)?), NullPointer, "dataTable");
        assert_fails(
            load(table.set_data_table(&window.get_pointer(1)?)?),
            InvalidArgument,
            "multiple of 4",
        );
        assert_fails(
            load(table.set_data_table(&window)?.set_data_window_size(17)?),
            OutOfBounds,
            "dataTable",
        );

        let kernel = load(table.set_data_window_size(16)?)?.kernel("store")?;
        let launch = |arguments: &[Arg<'_>]| unsafe {
            kernel.launch(device.default_stream(), LaunchConfig::linear(1, 1), arguments)
        };
        let memory = DevicePointer::<u8>::new(1, &device)?;
        assert_fails(
            launch(&[Arg::write(&memory)]),
            InvalidArgument,
            "sizes [8, 4], and the arguments [8]",
        );
        assert_fails(launch(&[Arg::write(&memory), Arg::value(&1u64)]), InvalidArgument, "[8, 8]");
        assert_fails(launch(&[Arg::write(&window), Arg::value(&1)]), InvalidArgument, "not pinned");
        memory.close();
        assert_fails(launch(&[Arg::write(&memory), Arg::value(&1)]), Released, "store, argument 0");
        Ok(())
    });
}

#[test]
fn an_npp_context_needs_no_npp_and_is_checked_before_npp_sees_it() {
    with_mock(|_| {
        let device = Device::new(1)?;
        let mut context = NppStreamContext::for_stream(&Stream::new(&device)?)?;
        // The mock answers each attribute with 1000 times its number, plus the device's.
        assert_eq!((context.n_cuda_device_id()?, context.n_multi_processor_count()?), (1, 16_001));
        assert_eq!((context.n_shared_mem_per_block()?, context.n_stream_flags()?), (8_001, 1));

        let (floats, pixels) =
            (DevicePointer::<f32>::new(4, &device)?, DevicePointer::<u8>::new(16, &device)?);
        assert_fails(context.add_f32(&floats, &floats, &floats, 5), OutOfBounds, "first");
        assert_fails(context.add_f32(&floats, &floats, &floats, 0), InvalidArgument, "len is 0");
        assert_fails(
            context.add_f32(&floats, &floats, &floats.get_pointer(1)?, 2),
            InvalidArgument,
            "overlaps",
        );
        assert_fails(context.filter_box_u8(&pixels, (4, 5), 3, &pixels), OutOfBounds, "source");
        assert_fails(context.filter_box_u8(&pixels, (4, 4), 2, &pixels), InvalidArgument, "odd");
        assert_fails(
            context.filter_box_u8(&pixels, (4, 4), 3, &pixels),
            InvalidArgument,
            "overlap",
        );
        let add = |context: &NppStreamContext| context.add_f32(&floats, &floats, &floats, 4);
        assert_fails(
            add(context.set_n_multi_processor_count(0)?),
            InvalidArgument,
            "nMultiProcessorCount",
        );
        assert_fails(
            add(context.set_h_stream(&CUstream::from_address(64))?),
            InvalidArgument,
            "hStream",
        );
        Ok(())
    });
}
