//! What a failed call says.

use pointer_core::ErrorKind;
use pointer_core::ffi::{NULL, Status};
use pointer_structs::{cuda::*, npp::*, nvml::*, nvrtc::*};

use crate::mock::{cudart, isolated, nppc};

#[test]
fn an_error_has_the_function_the_name_and_the_text() {
    const DRIVER: &str = r#"
        int cuInit(unsigned flags) { return flags; }
        int cuGetErrorString(int code, const char **text) {
            *text = code == 2 ? "full" : 0;
            return code != 2;
        }"#;
    const RUNTIME: &str = r#"
        int cudaDeviceSynchronize(void) { return 35; }
        const char *cudaGetErrorString(int code) { return "too old"; }"#;
    const NVML: &str = r#"
        int nvmlInit_v2(void) { return 9; }
        const char *nvmlErrorString(int code) { return "absent"; }"#;
    const NVRTC: &str = "
        int nvrtcVersion(int *major, int *minor) { *major = 12; return *minor = 0; }
        int nvrtcCompileProgram(void) { return 6; }";
    isolated(
        |setup| {
            setup.only("CUDA", "a.so", DRIVER).only("CUDART", "b.so", &cudart(13000, RUNTIME));
            setup.only("NVML", "c.so", NVML).only("NVRTC", "d.so", NVRTC)
        },
        |_| {
            cuInit(0).unwrap();
            let compiled = unsafe { nvrtcCompileProgram(NULL, 0, NULL) };
            let errors = [cuInit(2), cuInit(12345), cudaDeviceSynchronize(), nvmlInit(), compiled];
            let errors = errors.map(Result::unwrap_err);
            assert_eq!(
                errors.each_ref().map(ToString::to_string),
                [
                    "cuInit failed with CUDA_ERROR_OUT_OF_MEMORY (2): full",
                    "cuInit failed with an unknown status (12345)",
                    "cudaDeviceSynchronize failed with cudaErrorInsufficientDriver (35): too old",
                    "nvmlInit failed with NVML_ERROR_DRIVER_NOT_LOADED (9): absent",
                    "nvrtcCompileProgram failed with NVRTC_ERROR_COMPILATION (6)",
                ]
            );
            assert_eq!(
                (errors[0].kind(), errors[0].status_code()),
                (ErrorKind::OutOfMemory, Some(2))
            );
            assert_eq!((errors[2].kind(), errors[2].status_code()), (ErrorKind::Status, Some(35)));
        },
    );
}

#[test]
fn a_stub_driver_that_fails_every_call_is_named() {
    const STUB: &str = "
        int cuInit(void) { return 34; }
        int cuGetErrorString(void) { return 34; }
        int cuDriverGetVersion(void) { return 34; }";
    isolated(
        |setup| setup.only("CUDA", "libcuda.so.1", STUB),
        |_| {
            let error = cuInit(0).unwrap_err();
            assert_eq!(error.to_string(), "cuInit failed with CUDA_ERROR_STUB_LIBRARY (34)");
            let needs_version = unsafe { cuCtxCreate(NULL, NULL, 0, 0) }.unwrap_err();
            assert_eq!(needs_version.status_code(), Some(34));
        },
    );
}

#[test]
fn an_npp_warning_is_a_success_that_can_be_read() {
    assert_eq!(NPP_NO_OPERATION_WARNING.check("f").unwrap(), NPP_NO_OPERATION_WARNING);
    let error = NPP_NULL_POINTER_ERROR.check("f").unwrap_err();
    assert_eq!(error.to_string(), "f failed with NPP_NULL_POINTER_ERROR (-8)");
}

/// A bad step is -14 before NPP 13.2 and -16 from then on.
fn assert_is_the_step_error(returned: i32) {
    let error = NppStatus(returned).check("f").unwrap_err();
    assert_eq!(error.to_string(), "f failed with NPP_STEP_ERROR (-16)");
    assert_eq!(error.status_code(), Some(NPP_STEP_ERROR.0.into()));
}

#[test]
fn an_earlier_npp_has_its_statuses_renumbered() {
    isolated(
        |setup| setup.only("NPPC", "c.so", &nppc("13, 1, 2")),
        |_| assert_is_the_step_error(-14),
    );
}

#[test]
fn the_current_npp_keeps_its_statuses() {
    isolated(
        |setup| setup.only("NPPC", "c.so", &nppc("13, 2, 0")),
        |_| assert_is_the_step_error(-16),
    );
}
