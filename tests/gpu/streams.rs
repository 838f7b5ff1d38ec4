use std::collections::HashSet;
use std::time::Duration;

use natptr::cuda::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result, nvrtc};

use crate::kernels::Kernels;
use crate::{Bytes, MIB, Sleeper, compiled, on_gpu};

/// Writes a tag, dawdles, and counts the words that no longer hold it.
const STAMP: &str = r#"
extern "C" __global__ void stamp(volatile unsigned* block, unsigned len, unsigned tag, unsigned* corrupted) {
    for (unsigned i = threadIdx.x; i < len; i += blockDim.x) block[i] = tag;
    for (long long start = clock64(); clock64() - start < 200000;) {}
    for (unsigned i = threadIdx.x; i < len; i += blockDim.x) if (block[i] != tag) atomicAdd(corrupted, 1);
}"#;

fn stamp_kernel(device: &Device) -> Result<Kernel> {
    compiled(device, STAMP, "stamp")
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn spans_pass_between_two_busy_streams_uncorrupted() {
    on_gpu(|device, _| {
        let (stamp, streams) =
            (stamp_kernel(&device)?, [Stream::new(&device)?, Stream::new(&device)?]);
        let counters = [DevicePointer::<u32>::new(1, &device)?, DevicePointer::new(1, &device)?];
        let launch = |side: usize, block: Arg<'_>, len: u32, tag: u32| unsafe {
            let arguments =
                [block, Arg::value(&len), Arg::value(&tag), Arg::write(&counters[side])];
            stamp.launch(&streams[side], LaunchConfig::linear(1, 256), &arguments)
        };
        let corrupted =
            || Ok::<_, natptr::Error>(counters[0].to_vec()?[0] + counters[1].to_vec()?[0]);

        // Each block comes from one stream and is used on the other.
        let mut addresses = HashSet::new();
        for tag in 0..4000u32 {
            let (side, len) = (tag as usize % 2, [64, 4096, 60_000][tag as usize % 3]);
            let block = DevicePointer::<u32>::new_unzeroed_on(len, &streams[tag as usize / 2 % 2])?;
            launch(side, Arg::write(&block), len as u32, tag)?;
            addresses.insert(block.address());
        }
        println!("4000 blocks had {} addresses", addresses.len());
        assert!(addresses.len() < 3000, "memory was reused");
        assert_eq!(corrupted()?, 0);

        // The same launches do corrupt a block whose bare address hides it from the ordering.
        let shared = DevicePointer::<u32>::new(4096, &device)?;
        (0..200).try_for_each(|tag| {
            launch(tag as usize % 2, Arg::value(&shared.address()), 4096, tag)
        })?;
        assert!(corrupted()? > 0);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_host_buffer_closed_during_a_copy_is_freed_after_it() {
    on_gpu(|device, budget| {
        let (kernels, upload, download) =
            (Kernels::load(&device)?, Stream::new(&device)?, Stream::new(&device)?);
        let (source, result) = (device.pinned::<u8>(MIB)?, device.pinned::<u8>(MIB)?);
        let on_device = DevicePointer::new_on(MIB, &upload)?;
        source.fill(7)?;
        kernels.spin(&upload, Duration::from_secs(1))?;
        upload.copy(&on_device, &source)?;
        download.copy(&result, &on_device)?;
        source.close();
        on_device.close();

        assert_eq!(budget.usage(MemoryKind::Pinned).pending_bytes(), MIB as u64);
        assert_eq!(result.get(0).unwrap_err().kind(), ErrorKind::Borrowed);
        download.synchronize()?;
        assert!(result.read()?.iter().all(|&byte| byte == 7));
        natptr::deallocate_references();
        assert_eq!(budget.usage(MemoryKind::Pinned).used_bytes(), MIB as u64);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_kernel_writes_pinned_memory_and_its_arguments_are_checked() {
    on_gpu(|device, _| {
        let (stamp, stream) = (stamp_kernel(&device)?, Stream::new(&device)?);
        let (words, counter) =
            (device.pinned::<u32>(8)?, DevicePointer::<u32>::new_on(1, &stream)?);
        let launch = |threads, arguments: &[Arg<'_>]| unsafe {
            stamp.launch(&stream, LaunchConfig::linear(1, threads), arguments)
        };
        let arguments = [Arg::write(&words), Arg::value(&8), Arg::value(&5), Arg::write(&counter)];
        assert_eq!(launch(32, &arguments[..3]).unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(launch(100_000, &arguments).unwrap_err().kind(), ErrorKind::Status);
        assert_eq!(words.put(0, 1)?.get(0)?, 1, "a failed launch holds nothing");
        launch(32, &arguments)?;
        drop(stamp);
        stream.synchronize()?;
        assert_eq!(words.to_vec()?, [5; 8]);
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn bad_code_is_an_error_that_says_why() {
    on_gpu(|device, _| {
        let error =
            nvrtc::compile("__global__ void f() { undeclared(); }", &device, &[]).unwrap_err();
        assert!(error.to_string().contains("undeclared"), "{error}");
        assert!(nvrtc::compile("", &device, &["-arch=compute_90"]).is_err());
        let loaded = Library::load(&device, &Image::from_ptx("not PTX")?)
            .and_then(|library| library.kernel("f"));
        assert_eq!(loaded.unwrap_err().kind(), ErrorKind::Status);

        let image = nvrtc::compile(STAMP, &device, &[])?;
        let error = Library::load(&device, &image)?.kernel("missing").unwrap_err();
        assert!(error.to_string().starts_with("missing: "), "{error}");
        let table = CUlibraryHostUniversalFunctionAndDataTable::try_default()?;
        assert_eq!(
            Library::load_unified(&device, &image, &table).unwrap_err().status_code(),
            Some(200)
        );
        let not_a_semaphore = std::fs::File::open("/dev/null").unwrap();
        assert_eq!(
            device.import_timeline_semaphore(not_a_semaphore.into()).unwrap_err().kind(),
            ErrorKind::Status
        );
        Ok(())
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn deeply_nested_source_compiles_on_a_small_stack() {
    on_gpu(|device, _| {
        let branches: String =
            (0..2000).map(|n| format!("if (*x == {n}) *x = {}; else ", n * 7)).collect();
        let source = format!(r#"extern "C" __global__ void pick(int* x) {{ {branches} *x = 0; }}"#);
        let thread = std::thread::Builder::new().stack_size(256 << 10);
        thread.spawn(move || compiled(&device, &source, "pick").map(drop)).unwrap().join().unwrap()
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn hundreds_of_pinned_copies_queue_up_behind_a_kernel() {
    on_gpu(|device, _| {
        let (stream, target, source) =
            (Stream::new(&device)?, Bytes::new(1, &device)?, device.pinned::<u8>(1)?);
        let sleeper = Sleeper::load(&device)?;
        sleeper.occupy(&stream, Duration::from_secs(2))?;
        let kernels_end = stream.record()?;
        (0..400).try_for_each(|_| stream.copy(&target, &source))?;
        assert!(!kernels_end.is_done()?);
        stream.synchronize()
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_kernel_gets_more_than_48_kib_of_shared_memory() {
    const SOURCE: &str = r#"extern "C" __global__ void last(char* out, int len) {
        extern __shared__ volatile char space[];
        space[len - 1] = 5;
        *out = space[len - 1];
    }"#;
    on_gpu(|device, _| {
        let (kernel, out) = (compiled(&device, SOURCE, "last")?, Bytes::new(1, &device)?);
        let launch = |len: u32| unsafe {
            let config = LaunchConfig::linear(1, 1).with_shared_bytes(len);
            kernel.launch(device.default_stream(), config, &[Arg::write(&out), Arg::value(&len)])
        };
        launch(49 << 10)?;
        assert_eq!(out.to_vec()?, [5]);
        assert_eq!(launch(1 << 20).unwrap_err().kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}
