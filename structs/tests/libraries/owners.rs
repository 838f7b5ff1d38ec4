use pointer_core::{ErrorKind, Pointer, PointerScope, PointerType, Result};
use pointer_structs::cuda::CUDA_R_32F;
use pointer_structs::{cublas::*, cudnn::*, cufft::*};

use crate::mock::isolated;
use crate::properties;

#[test]
fn a_handle_with_members_is_destroyed_once() {
    const SOURCE: &str = "static char layouts[2][1024]; static int made, destroyed;
        int cublasLtMatrixLayoutCreate(void **it) { *it = layouts[made++]; return 0; }
        int cublasLtMatrixLayoutDestroy(void *it) { destroyed++; return 0; }
        int cublasLtMatrixLayoutSetAttribute() { return 0; }
        long cublasLtGetVersion() { return destroyed; }";
    fn run() -> Result<()> {
        let create = || unsafe {
            let mut layout = cublasLtMatrixLayout_t::null();
            cublasLtMatrixLayoutCreate(&mut layout, CUDA_R_32F, 1, 1, 1)?;
            layout.into_owner()
        };
        let use_it = |it: &cublasLtMatrixLayout_t| unsafe {
            cublasLtMatrixLayoutSetAttribute(it, CUBLASLT_MATRIX_LAYOUT_ROWS, &[1u64], 8)
        };
        let scope = PointerScope::open();
        let (by_hand, by_scope) = (create()?, create()?);
        use_it(&by_scope)?;
        unsafe { cublasLtMatrixLayoutDestroy(&by_hand)? };
        assert_eq!(use_it(&by_hand).unwrap_err().kind(), ErrorKind::Released);
        drop(scope);
        assert_eq!(use_it(&by_scope).unwrap_err().kind(), ErrorKind::Released);
        assert_eq!(unsafe { cublasLtGetVersion()? }, 2);
        Ok(())
    }
    isolated(
        |setup| {
            setup.only("CUBLAS", "libcublas.so.13", &properties("cublas", [13, 1, 0]));
            setup.only("CUBLASLT", "libcublasLt.so.13", SOURCE)
        },
        |_| run().unwrap(),
    );
}

#[test]
fn an_untyped_handle_is_destroyed_once() {
    let source = properties("cudnn", [9, 14, 0])
        + "static int destroyed;
           int cudnnBackendCreateDescriptor(int kind, void **it) { *it = &destroyed; return 0; }
           int cudnnBackendDestroyDescriptor(void *it) { destroyed++; return 0; }
           long cudnnGetVersion() { return destroyed; }";
    isolated(
        |setup| setup.only("CUDNN", "libcudnn.so.9", &source),
        |_| unsafe {
            for (count, is_by_hand) in [(1, true), (2, false)] {
                let (scope, mut it) = (PointerScope::open(), Pointer::null());
                cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &mut it).unwrap();
                let it: cudnnBackendDescriptor_t =
                    it.freed_by(|it| cudnnBackendDestroyDescriptor(&it)).unwrap();
                is_by_hand.then(|| cudnnBackendDestroyDescriptor(&it).unwrap());
                drop(scope);
                assert_eq!(cudnnGetVersion().unwrap(), count);
            }
        },
    );
}

#[test]
fn a_plans_owner_spares_the_next_plan_with_its_number() {
    let source = properties("cufft", [12, 0, 0])
        + "static int destroyed;
           int cufftDestroy(int plan) { destroyed++; return 0; }
           int cufftGetVersion(int *it) { *it = destroyed; return 0; }";
    isolated(
        |setup| setup.only("CUFFT", "libcufft.so.12", &source),
        |_| unsafe {
            let destroyed = || {
                let mut count = 0;
                cufftGetVersion(&mut count).map(|()| count).unwrap()
            };
            let first = own_plan(7).unwrap();
            cufftDestroy(first.get(0).unwrap()).unwrap();
            let scope = PointerScope::open();
            let second = own_plan(7).unwrap();
            first.close();
            assert_eq!(destroyed(), 1);
            drop(scope);
            assert_eq!(destroyed(), 2);
            assert_eq!(second.get(0).unwrap_err().kind(), ErrorKind::Released);
        },
    );
}
