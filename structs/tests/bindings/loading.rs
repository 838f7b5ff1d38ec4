//! Finding libraries and symbols.

use std::path::Path;

use pointer_core::ErrorKind;
use pointer_core::ffi::NULL;
use pointer_structs::{cuda::*, npp::*, nvml::*, nvrtc::*};

use crate::mock::{assert_mentions, cudart, isolated, nppc};

const DEVICE_COUNT: &str = "int cuDeviceGetCount(int *n) { *n = 3; return 0; }";

#[test]
fn versioned_names_are_enough() {
    isolated(
        |setup| {
            setup
                .library("libcuda.so.1", DEVICE_COUNT)
                .library(
                    "libnvidia-ml.so.1",
                    "int nvmlDeviceGetCount_v2(int *n) { *n = 5; return 0; }",
                )
                .library("libnppc.so.13", &nppc("13, 0, 7"))
                .point("LD_LIBRARY_PATH", "")
        },
        |_| {
            let (mut devices, mut monitored) = (0, 0);
            cuDeviceGetCount(&mut devices).unwrap();
            nvmlDeviceGetCount(&mut monitored).unwrap();
            assert_eq!((devices, monitored), (3, 5));
            assert_eq!(LIBNPPC.load().unwrap(), Path::new("libnppc.so.13"));
            assert_eq!(nppGetLibVersion().unwrap().build().unwrap(), 7);
        },
    );
}

#[test]
fn a_missing_symbol_fails_only_its_own_call() {
    isolated(
        |setup| setup.only("CUDA", "libcuda.so.1", DEVICE_COUNT),
        |_| {
            let error = cuMemGetInfo(&mut 0, &mut 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::SymbolNotFound);
            assert_mentions(&error, &["libcuda.so.1", "cuMemGetInfo_v2"]);
            cuDeviceGetCount(&mut 0).unwrap();
        },
    );
}

#[test]
fn a_failure_lists_the_names_tried() {
    isolated(
        |setup| setup.point("NATPTR_CUDART_LIBRARY", ""),
        |_| {
            let error = cudaGetDeviceCount(&mut 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::LibraryNotFound);
            assert_mentions(
                &error,
                &["NATPTR_CUDART_LIBRARY", "libcudart.so.13", "libcudart.so.12"],
            );
        },
    );
}

#[test]
fn a_program_can_give_the_path() {
    isolated(
        |setup| setup.library("odd/name.so", DEVICE_COUNT),
        |root| {
            unsafe { LIBCUDA.load_from(root.join("odd/name.so")) }.unwrap();
            let mut devices = 0;
            cuDeviceGetCount(&mut devices).unwrap();
            assert_eq!(devices, 3);
        },
    );
}

#[test]
fn toolkit_conda_and_pip_folders_are_searched() {
    const IN_TOOLKIT: &str = "cuda/lib64/libcudart.so.13";
    const IN_CONDA: &str = "conda/lib/libnvrtc.so.13";
    const IN_PIP: &str = "venv/lib/python3.12/site-packages/nvidia/npp/lib/libnppc.so.12";
    isolated(
        |setup| {
            setup
                .library(IN_TOOLKIT, &cudart(13000, ""))
                .library(IN_CONDA, "int nvrtcVersion(int *a, int *b) { *a = 13; return *b = 0; }")
                .library(IN_PIP, &nppc("12, 4, 1"))
                .point("CUDA_HOME", "cuda")
                .point("CONDA_PREFIX", "conda")
                .point("VIRTUAL_ENV", "venv")
        },
        |root| {
            for (library, file) in
                [(&LIBCUDART, IN_TOOLKIT), (&LIBNVRTC, IN_CONDA), (&LIBNPPC, IN_PIP)]
            {
                assert_eq!(library.load().unwrap(), root.join(file));
            }
        },
    );
}

#[test]
fn the_environments_toolkit_comes_before_what_the_loader_knows() {
    isolated(
        |setup| {
            setup
                .library("system/libcudart.so.12", &cudart(12030, ""))
                .library("conda/lib/libcudart.so.13", &cudart(13000, ""))
                // The loader then finds this file by its name, as it would through its cache.
                .point("LD_PRELOAD", "system/libcudart.so.12")
                .point("CONDA_PREFIX", "conda")
        },
        |root| assert_eq!(LIBCUDART.load().unwrap(), root.join("conda/lib/libcudart.so.13")),
    );
}

#[test]
fn an_unknown_major_version_is_refused() {
    isolated(
        |setup| setup.only("CUDART", "libcudart.so.11.0", &cudart(11080, "")),
        |_| {
            let error = cudaDeviceSynchronize().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::LibraryNotFound);
            assert_mentions(&error, &["version 11.8", "12 and 13"]);
        },
    );
}

#[test]
fn the_search_goes_on_past_a_refused_file() {
    isolated(
        |setup| {
            setup
                .library("libcudart.so.13", &cudart(14000, ""))
                .library("libcudart.so.12", &cudart(12090, ""))
                .point("NATPTR_CUDART_LIBRARY", "")
        },
        |root| assert_eq!(LIBCUDART.load().unwrap(), root.join("libcudart.so.12")),
    );
}

#[test]
fn nvrtc_finds_its_builtins_in_a_folder_that_the_loader_does_not_know() {
    const NVRTC: &str = r#"
        void *dlopen(const char *file, int flags);
        int nvrtcVersion(int *major, int *minor) { *major = 13; *minor = 99; return 0; }
        int nvrtcCompileProgram(void) { return dlopen("libnvrtc-builtins.so.13.99", 1) ? 0 : 7; }"#;
    isolated(
        |setup| {
            setup.library("libnvrtc-builtins.so.13.99", "").only("NVRTC", "libnvrtc.so.13", NVRTC)
        },
        |_| unsafe { nvrtcCompileProgram(NULL, 0, NULL) }.unwrap(),
    );
}

#[cfg(feature = "npps")]
#[test]
fn npp_primitives_come_from_beside_the_loaded_core() {
    isolated(
        |setup| {
            setup
                .only("NPPC", "pip/libnppc.so.12", &nppc("12, 4, 1"))
                .linked_library("pip/libnpps.so.12", "", &["pip/libnppc.so.12"])
                .library("system/libnppc.so.13", &nppc("13, 0, 1"))
                .linked_library("system/libnpps.so.13", "", &["system/libnppc.so.13"])
                .point("LD_LIBRARY_PATH", "system")
        },
        |root| {
            let error =
                unsafe { LIBNPPS.load_from(root.join("system/libnpps.so.13")) }.unwrap_err();
            assert_mentions(&error, &["NPP 13.0.1", "libnppc 12.4.1"]);
            assert_eq!(LIBNPPS.load().unwrap(), root.join("pip/libnpps.so.12"));
        },
    );
}
