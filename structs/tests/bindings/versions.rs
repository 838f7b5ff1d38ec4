//! One build against CUDA 12 and 13: each call takes the right symbol or refuses.

use pointer_core::{Error, ErrorKind, Result, ffi::NULL};
use pointer_structs::cuda::*;
use pointer_structs::nvml::nvmlDeviceGetComputeRunningProcesses;

use crate::mock::{assert_mentions, cudart, isolated};

// Each symbol fails with a code of its own, plus the device that it was given.
const ADVISE_12: &str = "
    struct location { int type, id; };
    int cudaMemAdvise(void *p, long n, int advice, int device) { return 1000 + device; }
    int cudaMemAdvise_v2(void *p, long n, int advice, struct location l) { return 2000 + l.id; }";
const ADVISE_13: &str = "
    struct location { int type, id; };
    int cudaMemAdvise(void *p, long n, int advice, struct location l) { return 3000 + l.id; }";

/// The outcomes of the current spelling, the `_v2` one and CUDA 12's.
fn advise() -> [Error; 3] {
    let mut location = cudaMemLocation::try_default().unwrap();
    location.set_id(7).unwrap();
    let advice = cudaMemAdviseSetReadMostly;
    let results = unsafe {
        [
            cudaMemAdvise(NULL, 0, advice, &location),
            cudaMemAdvise_v2(NULL, 0, advice, &location),
            cudaMemAdvise_cuda12(NULL, 0, advice, 7),
        ]
    };
    results.map(Result::unwrap_err)
}

#[test]
fn cuda_12_has_the_current_signature_under_another_symbol() {
    isolated(
        |setup| setup.only("CUDART", "libcudart.so.12", &cudart(12030, ADVISE_12)),
        |_| assert_eq!(advise().map(|error| error.status_code()), [2007, 2007, 1007].map(Some)),
    );
}

#[test]
fn cuda_13_refuses_the_earlier_signature() {
    isolated(
        |setup| setup.only("CUDART", "libcudart.so.13", &cudart(13020, ADVISE_13)),
        |_| {
            let [current, suffixed, earlier] = advise();
            assert_eq!((current.status_code(), suffixed.status_code()), (Some(3007), Some(3007)));
            assert_eq!(earlier.kind(), ErrorKind::Unsupported);
            assert_mentions(
                &earlier,
                &["runtime 12.0", "runtime 13.2", "call cudaMemAdvise instead"],
            );
        },
    );
}

#[test]
fn a_minor_version_from_before_the_signature_refuses_it() {
    isolated(
        |setup| setup.only("CUDART", "libcudart.so.12", &cudart(12010, ADVISE_12)),
        |_| {
            let [current, _, earlier] = advise();
            assert_eq!(
                (current.kind(), earlier.status_code()),
                (ErrorKind::Unsupported, Some(1007))
            );
            assert_mentions(&current, &["runtime 12.2", "runtime 12.1", "cudaMemAdvise_cuda12"]);
        },
    );
}

#[test]
fn the_driver_is_called_by_the_symbol_that_its_header_means() {
    const DRIVER: &str = "
        int cuDriverGetVersion(int *v) { *v = 12040; return 0; }
        int cuMemAlloc(void) { return 201; }
        int cuMemAlloc_v2(long *address, long bytes) { *address = bytes << 32; return 0; }
        int cuEventElapsedTime(float *ms) { *ms = 1.5; return 0; }";
    isolated(
        |setup| setup.only("CUDA", "libcuda.so.1", DRIVER),
        |_| {
            let (mut address, mut elapsed) = (0u64, 0f32);
            unsafe { cuMemAlloc(&mut address, 3) }.unwrap();
            unsafe { cuEventElapsedTime(&mut elapsed, NULL, NULL) }.unwrap();
            assert_eq!((address, elapsed), (3 << 32, 1.5));
            let error = unsafe { cuCtxCreate(NULL, NULL, 0, 0) }.unwrap_err();
            assert_mentions(&error, &["driver 12.5", "driver 12.4", "cuCtxCreate_cuda12"]);
        },
    );
}

/// An NVML whose process queries count as many processes as their suffix says.
fn nvml(version: &str) -> String {
    format!(
        "int nvmlSystemGetNVMLVersion(char *text) {{ __builtin_strcpy(text, \"{version}\"); return 0; }}
        int nvmlDeviceGetComputeRunningProcesses_v2(void *device, int *n) {{ *n = 2; return 0; }}
        int nvmlDeviceGetComputeRunningProcesses_v3(void *device, int *n) {{ *n = 3; return 0; }}"
    )
}

fn process_query_suffix() -> u32 {
    let mut count = 0u32;
    unsafe { nvmlDeviceGetComputeRunningProcesses(NULL, &raw mut count, NULL) }.unwrap();
    count
}

#[test]
fn the_driver_branch_with_a_longer_process_record_gets_the_earlier_symbol() {
    isolated(
        |setup| setup.only("NVML", "nvml.so", &nvml("12.535.54.03")),
        |_| assert_eq!(process_query_suffix(), 2),
    );
}

#[test]
fn other_driver_branches_get_the_process_query_of_the_header() {
    isolated(
        |setup| setup.only("NVML", "nvml.so", &nvml("13.580.178.04")),
        |_| assert_eq!(process_query_suffix(), 3),
    );
}

/// Fills all `size` bytes, then writes a name and a 7 at `ecc`, the offset of `ECCEnabled`.
fn properties(symbol: &str, size: usize, ecc: usize) -> String {
    format!(
        "int {symbol}(char *p, int device) {{
            __builtin_memset(p, 1, {size});
            __builtin_strcpy(p, \"Mock\");
            *(int *)(p + {ecc}) = 7;
            return 0;
        }}"
    )
}

fn assert_properties_arrive_in_bounds() {
    let pair = cudaDeviceProp::new(2).unwrap();
    cudaGetDeviceProperties(&pair, 0).unwrap();
    assert_eq!(&pair.get(0).unwrap().name[..5], b"Mock\0");
    assert_eq!((pair.ecc_enabled().unwrap(), pair.warp_size().unwrap()), (7, 0x0101_0101));
    assert_eq!(pair.get(1).unwrap().name, [0; 256]);
}

#[test]
fn device_properties_are_converted_from_cuda_12() {
    let functions = properties("cudaGetDeviceProperties_v2", 1032, 580);
    isolated(
        |setup| setup.only("CUDART", "libcudart.so.12", &cudart(12090, &functions)),
        |_| {
            assert_properties_arrive_in_bounds();
            let error = unsafe { cudaChooseDevice(&mut 0, NULL) }.unwrap_err();
            assert_mentions(&error, &["runtime 13.0", "runtime 12.9", "cudaChooseDevice_cuda12"]);
        },
    );
}

#[test]
fn device_properties_come_straight_from_cuda_13() {
    let functions = properties("cudaGetDeviceProperties", 1008, 564);
    isolated(
        |setup| setup.only("CUDART", "libcudart.so.13", &cudart(13000, &functions)),
        |_| {
            assert_properties_arrive_in_bounds();
            let earlier = cudaDeviceProp_cuda12::try_default().unwrap();
            let error = cudaGetDeviceProperties_v2(&earlier, 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
        },
    );
}

#[cfg(feature = "npps")]
mod npp {
    use pointer_structs::npp::*;

    use super::*;
    use crate::mock::{Setup, nppc};

    fn install<'a>(setup: &'a mut Setup, version: &str) -> &'a mut Setup {
        const SIGNALS: &str = "
            struct context { void *stream; int device, multiprocessors, rest[8]; };
            int nppsSumGetBufferSize_32f_Ctx(long length, long *bytes, struct context c) {
                *bytes = length + c.multiprocessors;
                return 0;
            }";
        setup.only("NPPC", "libnppc.so.12", &nppc(version));
        setup.linked_library("libnpps.so.12", SIGNALS, &["libnppc.so.12"])
    }

    fn scratch_bytes(length: usize) -> Result<usize> {
        let (mut context, mut bytes) = (NppStreamContext::try_default()?, 0usize);
        context.set_n_multi_processor_count(132)?;
        unsafe { nppsSumGetBufferSize_32f_Ctx(length, &mut bytes, &context) }.map(|_| bytes)
    }

    #[test]
    fn wide_lengths_and_the_context_reach_a_library_that_has_them() {
        isolated(
            |setup| install(setup, "12, 2, 5"),
            |_| assert_eq!(scratch_bytes(1 << 40).unwrap(), (1 << 40) + 132),
        );
    }

    #[test]
    fn a_library_with_narrow_lengths_is_refused() {
        isolated(
            |setup| install(setup, "12, 2, 3"),
            |_| assert_mentions(&scratch_bytes(1).unwrap_err(), &["NPP 12.2.5", "NPP 12.2.3"]),
        );
    }
}
