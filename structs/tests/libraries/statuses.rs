use pointer_core::ffi::NULL;
use pointer_core::{Error, ErrorKind, Result};
use pointer_structs::{cublas::*, cudnn::*, cufile::*, nccl::*};

use crate::mock::isolated;
use crate::properties;

fn described<T: std::fmt::Debug>(outcome: Result<T>) -> (ErrorKind, String) {
    let error: Error = outcome.unwrap_err();
    (error.kind(), error.to_string())
}

#[test]
fn a_status_has_its_name_and_the_librarys_text() {
    let source = properties("cublas", [13, 1, 0])
        + r#"int cublasCreate_v2() { return 3; } int cublasSetStream_v2() { return 7; }
             const char *cublasGetStatusString(int status) { return status == 3 ? "no memory" : "odd"; }"#;
    isolated(
        |setup| setup.only("CUBLAS", "libcublas.so.13", &source),
        |_| unsafe {
            let no_memory = "cublasCreate failed with CUBLAS_STATUS_ALLOC_FAILED (3): no memory";
            assert_eq!(described(cublasCreate(NULL)), (ErrorKind::OutOfMemory, no_memory.into()));
            let odd = "cublasSetStream failed with CUBLAS_STATUS_INVALID_VALUE (7): odd";
            assert_eq!(described(cublasSetStream(NULL, NULL)), (ErrorKind::Status, odd.into()));
        },
    );
}

#[test]
fn cudnn_8s_statuses_get_the_numbers_of_the_constants() {
    let source = properties("cudnn", [8, 9, 7])
        + "int cudnnCreate() { return 2; } int cudnnSetStream() { return 3; }";
    isolated(
        |setup| setup.only("CUDNN", "libcudnn.so.8", &source),
        |_| unsafe {
            assert_eq!(cudnnCreate(NULL).unwrap_err().kind(), ErrorKind::OutOfMemory);
            let code = cudnnSetStream(NULL, NULL).unwrap_err().status_code();
            assert_eq!(code, Some(CUDNN_STATUS_BAD_PARAM.0.into()));
        },
    );
}

#[test]
fn cufile_has_three_kinds_of_result() {
    const SOURCE: &str = "#include <errno.h>
        typedef struct { int status, driver; } Outcome;
        Outcome cuFileGetVersion(int *it) { *it = 1150; return (Outcome){0, 9}; }
        Outcome cuFileDriverOpen() { return (Outcome){5001, 0}; }
        long cuFileRead(void *file, void *to, long size, long result) { errno = ENOSPC; return result; }";
    isolated(
        |setup| setup.only("CUFILE", "libcufile.so.0", SOURCE),
        |_| unsafe {
            cuFileGetVersion(&mut 0).unwrap();
            assert_eq!(
                described(cuFileDriverOpen()).1,
                "cuFileDriverOpen failed with CU_FILE_DRIVER_NOT_INITIALIZED (5001)"
            );
            let read = |result: i64| cuFileRead(NULL, NULL, 0, result, 0);
            assert_eq!(read(1 << 40).unwrap(), 1 << 40);
            assert!(described(read(-1)).1.contains("No space left on device"));
            assert_eq!(read(-5001).unwrap_err().status_code(), Some(5001));
        },
    );
}

#[test]
fn a_new_nccl_config_is_as_cs_initializer_leaves_it() -> Result<()> {
    let config = ncclConfig_t::try_default()?;
    assert_eq!((config.size()?, config.magic()?), (size_of::<ncclConfig_t_raw>(), 0xcafe_beef));
    // A member that a new release adds has to be added to the preset's defaults too.
    for (member, offset) in
        <ncclConfig_t as pointer_core::extend::SealedPointerType>::FIELDS.iter().skip(3)
    {
        let expected = if member.ends_with("Name") { 0 } else { NCCL_CONFIG_UNDEF_INT };
        assert_eq!(
            config.get_pointer_as::<pointer_core::IntPointer>(0)?.get(offset / 4)?,
            expected,
            "{member}"
        );
    }
    Ok(())
}
