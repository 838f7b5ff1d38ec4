use natptr::cublas::*;
use natptr::cuda::*;
use natptr::indexer::{bf16, f16};
use natptr::{ErrorKind, PointerScope, PointerType, Result};

use crate::{download, on_gpu, owned, small_integers, upload};

const N: i32 = 16;
const LEN: usize = (N * N) as usize;
const PLAIN: cublasOperation_t = CUBLAS_OP_N;

/// Two square matrices by columns, and their product.
fn matrices() -> [Vec<f32>; 3] {
    let (a, b, n) = (small_integers(1, LEN), small_integers(2, LEN), N as usize);
    let product = (0..LEN).map(|at| (0..n).map(|k| a[k * n + at % n] * b[at / n * n + k]).sum());
    let product = product.collect();
    [a, b, product]
}

fn handle_on(stream: &Stream) -> Result<cublasHandle_t> {
    unsafe {
        let handle = owned!(cublasHandle_t, |it| cublasCreate(it));
        cublasSetStream(&handle, stream)?;
        Ok(handle)
    }
}

#[test]
#[ignore = "needs a GPU and cuBLAS"]
fn gemm_with_a_workspace_from_the_budget() {
    on_gpu(|stream, budget| unsafe {
        let ([a, b, product], handle) = (matrices(), handle_on(stream)?);
        let workspace = DevicePointer::<u8>::new_on(4 << 20, stream)?;
        assert_eq!(budget.usage(stream.device().memory_kind()).used_bytes(), 4 << 20);
        cublasSetWorkspace(&handle, &workspace, workspace.capacity())?;

        let (a, b) = (upload(&a, stream)?, upload(&b, stream)?);
        let c = DevicePointer::<f32>::new_on(LEN, stream)?;
        cublasSgemm(&handle, PLAIN, PLAIN, N, N, N, &[1f32], &a, N, &b, N, &[0f32], &c, N)?;
        let pinned = stream.device().pinned::<f32>(LEN)?;
        cublasGetVectorAsync(LEN as i32, 4, &c, 1, &pinned, 1, stream)?;
        stream.synchronize()?;
        assert_eq!(pinned.to_vec()?, product);

        let batched = DevicePointer::<f32>::new_on(LEN, stream)?;
        let [a, b, c] = [&a, &b, &batched].map(|it| upload(&[it.as_raw()?], stream));
        let (a, b, c) = (a?, b?, c?);
        cublasSgemmBatched(
            &handle,
            PLAIN,
            PLAIN,
            N,
            N,
            N,
            &[1f32],
            &a,
            N,
            &b,
            N,
            &[0f32],
            &c,
            N,
            1,
        )?;
        assert_eq!(download(&batched, stream)?, product);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU and cuBLAS"]
fn complex_and_sixteen_bit_types() {
    on_gpu(|stream, _| unsafe {
        let ([a, b, product], handle) = (matrices(), handle_on(stream)?);
        let halves =
            |values: &[f32]| values.iter().map(|&it| f16::from_f32(it)).collect::<Vec<_>>();
        let (x, y) = (upload(&halves(&a), stream)?, upload(&halves(&b), stream)?);
        let (z, one, zero) =
            (DevicePointer::<f16>::new_on(LEN, stream)?, __float2half(1.0)?, __float2half(0.0)?);
        cublasHgemm(&handle, PLAIN, PLAIN, N, N, N, &one, &x, N, &y, N, &zero, &z, N)?;
        assert_eq!(download(&z, stream)?, halves(&product));

        let brains =
            |values: &[f32]| values.iter().map(|&it| bf16::from_f32(it)).collect::<Vec<_>>();
        let (x, y) = (upload(&brains(&a), stream)?, upload(&brains(&b), stream)?);
        let z = DevicePointer::<f32>::new_on(LEN, stream)?;
        #[rustfmt::skip]
        cublasGemmEx(
            &handle, PLAIN, PLAIN, N, N, N, &[1f32], &x, CUDA_R_16BF, N, &y, CUDA_R_16BF, N,
            &[0f32], &z, CUDA_R_32F, N, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT,
        )?;
        assert_eq!(download(&z, stream)?, product);

        let pairs: Vec<[f32; 2]> = a.iter().zip(&b).map(|(&re, &im)| [re, im]).collect();
        let (x, square) = (upload(&pairs, stream)?, cuComplex::try_default()?);
        cublasCdotu(&handle, LEN as i32, &x, 1, &x, 1, &square)?;
        let expected = pairs.iter().try_fold(make_cuComplex(0.0, 0.0)?, |sum, &[re, im]| {
            let it = make_cuComplex(re, im)?;
            cuCfmaf(&it, &it, &sum)
        })?;
        assert_eq!((square.x()?, square.y()?), (cuCrealf(&expected)?, cuCimagf(&expected)?));
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU and cuBLAS"]
fn the_light_api_multiplies_with_its_own_choice_of_algorithm() {
    on_gpu(|stream, _| unsafe {
        let ([a, b, product], n) = (matrices(), N as u64);
        let (a, b, c) =
            (upload(&a, stream)?, upload(&b, stream)?, DevicePointer::<f32>::new_on(LEN, stream)?);
        let handle = owned!(cublasLtHandle_t, |it| cublasLtCreate(it));
        let operation = owned!(cublasLtMatmulDesc_t, |it| cublasLtMatmulDescCreate(
            it,
            CUBLAS_COMPUTE_32F,
            CUDA_R_32F
        ));
        let layout = &owned!(cublasLtMatrixLayout_t, |it| cublasLtMatrixLayoutCreate(
            it,
            CUDA_R_32F,
            n,
            n,
            N.into()
        ));
        let preference =
            owned!(cublasLtMatmulPreference_t, |it| cublasLtMatmulPreferenceCreate(it));
        let workspace = DevicePointer::<u8>::new_on(1 << 20, stream)?;
        let bytes = workspace.capacity();
        cublasLtMatmulPreferenceSetAttribute(
            &preference,
            CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
            &[bytes],
            8,
        )?;
        let (best, mut found) = (cublasLtMatmulHeuristicResult_t::try_default()?, 0);
        #[rustfmt::skip]
        cublasLtMatmulAlgoGetHeuristic(&handle, &operation, layout, layout, layout, layout, &preference, 1, &best, &mut found)?;
        assert_eq!(found, 1);
        #[rustfmt::skip]
        cublasLtMatmul(
            &handle, &operation, &[1f32], &a, layout, &b, layout, &[0f32], &c, layout, &c, layout,
            &best.algo()?, &workspace, bytes, stream,
        )?;
        assert_eq!(download(&c, stream)?, product);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU and cuBLAS"]
fn the_first_api_works_without_a_handle() {
    on_gpu(|stream, _| unsafe {
        let x = upload(&[3f32, 4.0], stream)?;
        cublasInit()?;
        assert_eq!(cublasSdot_legacy(2, &x, 1, &x, 1)?, 25.0);
        cublasShutdown()
    });
}

#[test]
#[ignore = "needs a GPU and cuBLAS"]
fn a_handle_is_destroyed_once_and_then_refused() {
    on_gpu(|stream, _| unsafe {
        let scope = PointerScope::open();
        let (by_hand, by_scope) = (handle_on(stream)?, handle_on(stream)?);
        let bad = cublasSetPointerMode(&by_hand, cublasPointerMode_t(99)).unwrap_err();
        assert!(bad.to_string().contains("CUBLAS_STATUS_INVALID_VALUE (7): "), "{bad}");
        cublasDestroy(&by_hand)?;
        let stale = by_scope.as_pointer().clone();
        drop(scope);
        assert!(by_hand.is_null() && stale.is_null());
        assert_eq!(cublasSetStream(&by_hand, stream).unwrap_err().kind(), ErrorKind::Released);
        Ok(())
    });
}
