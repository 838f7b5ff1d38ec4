use pointer_core::ErrorKind;
use pointer_core::ffi::NULL;
use pointer_structs::{cublas::*, cudnn::*, cufft::*, cufile::*, cupti::*, nccl::*, nvjitlink::*};

use crate::mock::isolated;
use crate::properties;

#[test]
fn a_plain_name_calls_the_symbol_that_the_header_means() {
    let source = properties("cublas", [12, 4, 5])
        + "int cublasSasum_v2(void *h, int n, float *x, int step, float *sum) { *sum = 2; return 0; }
           float cublasSasum(int n, float *x, int step) { return 1; }";
    isolated(
        |setup| setup.only("CUBLAS", "libcublas.so.12", &source),
        |_| unsafe {
            let mut sum = 0f32;
            cublasSasum(NULL, 0, NULL, 1, &mut sum).unwrap();
            assert_eq!((sum, cublasSasum_legacy(0, NULL, 1).unwrap()), (2.0, 1.0));
        },
    );
}

#[test]
fn the_libraries_are_found_in_wheels_and_in_the_toolkit() {
    let wheels = "venv/lib/python3.12/site-packages/nvidia";
    let number = |function: &str, number: u32| {
        format!("int {function}(int *it) {{ *it = {number}; return 0; }}")
    };
    isolated(
        |setup| {
            setup.library(
                &format!("{wheels}/cudnn/lib/libcudnn.so.9"),
                &properties("cudnn", [9, 14, 0]),
            );
            setup.library(
                &format!("{wheels}/cu13/lib/libcufft.so.12"),
                &properties("cufft", [12, 0, 0]),
            );
            setup.library(
                &format!("{wheels}/nccl/lib/libnccl.so.2"),
                &number("ncclGetVersion", 22803),
            );
            setup.library("cuda/extras/CUPTI/lib64/libcupti.so.12", &number("cuptiGetVersion", 22));
            setup.library("cuda/lib64/libcufile.so.0", &number("cuFileGetVersion", 1150));
            setup
                .point("VIRTUAL_ENV", "venv")
                .point("CUDA_HOME", "cuda")
                .point("LD_LIBRARY_PATH", "nowhere")
        },
        |root| {
            for library in [&LIBCUDNN, &LIBCUFFT, &LIBNCCL, &LIBCUPTI, &LIBCUFILE] {
                assert!(library.load().unwrap().starts_with(root), "{library:?}");
            }
        },
    );
}

#[test]
fn a_library_outside_the_known_versions_is_refused() {
    isolated(
        |setup| {
            setup.only("CUBLAS", "libcublas.so.13", &properties("cublas", [14, 0, 0]));
            setup.only(
                "CUPTI",
                "libcupti.so.12",
                "int cuptiGetVersion(int *it) { *it = 17; return 0; }",
            );
            setup.only("NVJITLINK", "libnvJitLink.so.12", "int __nvJitLinkCreate_12_0;")
        },
        |_| {
            for (library, cause) in [
                (&LIBCUBLAS, "it is version 14.0, and these bindings are for 12.0 to 13.x"),
                (&LIBCUPTI, "it is version 11.0, and these bindings are for 12.0 to 13.x"),
                (
                    &LIBNVJITLINK,
                    "no symbol nvJitLinkVersion, and these bindings are for 12.3 to 13.x",
                ),
            ] {
                let error = library.load().unwrap_err();
                assert_eq!(error.kind(), ErrorKind::LibraryNotFound);
                assert!(error.to_string().contains(cause), "{error}");
            }
        },
    );
}

#[test]
fn a_companion_is_of_the_main_librarys_version() {
    isolated(
        |setup| {
            setup.only("CUBLAS", "both/libcublas.so.12", &properties("cublas", [12, 9, 1]));
            setup.library("both/libcublasLt.so.13", "").library("both/libcublasLt.so.12", "")
        },
        |root| assert_eq!(LIBCUBLASLT.load().unwrap(), root.join("both/libcublasLt.so.12")),
    );
}

#[test]
fn another_signature_is_refused_with_both_versions() {
    let source = properties("cufft", [11, 4, 1]) + "int cufftXtSetJITCallback() { return 0; }";
    isolated(
        |setup| setup.only("CUFFT", "libcufft.so.11", &source),
        |_| {
            let error =
                unsafe { cufftXtSetJITCallback(0, "f", NULL, 0, CUFFT_CB_LD_COMPLEX, NULL) }
                    .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert_eq!(
                error.to_string(),
                "cufftXtSetJITCallback has the signature and layouts of cuFFT 12.0, but cuFFT 11.4.1 is loaded; \
                 call cufftXtSetJITCallback_cufft11 instead"
            );
        },
    );
}
