use natptr::cuda::*;
use natptr::cusparse::*;

use crate::{download, on_gpu, owned, small_integers, upload};

#[test]
#[ignore = "needs a GPU and cuSPARSE"]
#[rustfmt::skip]
fn a_sparse_product_equals_the_dense_one() {
    const N: usize = 40;
    on_gpu(|stream, _| unsafe {
        let dense: Vec<f32> = small_integers(1, N * N).into_iter().map(|it| it.max(0.0)).collect();
        let vector = small_integers(2, N);
        let expected: Vec<f32> = dense.chunks(N).map(|row| row.iter().zip(&vector).map(|(a, x)| a * x).sum()).collect();
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in dense.chunks(N) {
            for (column, &value) in (0..).zip(row).filter(|(_, it)| **it != 0.0) {
                columns.push(column);
                values.push(value);
            }
            starts.push(values.len() as i32);
        }

        let (n, count, index) = (N as i64, values.len() as i64, CUSPARSE_INDEX_32I);
        let (starts, columns, values) = (upload(&starts, stream)?, upload::<i32>(&columns, stream)?, upload(&values, stream)?);
        let (input, output) = (upload(&vector, stream)?, DevicePointer::<f32>::new_on(N, stream)?);
        let handle = owned!(cusparseHandle_t, |it| cusparseCreate(it));
        cusparseSetStream(&handle, stream)?;
        let a = owned!(cusparseSpMatDescr_t, |it| cusparseCreateCsr(
            it, n, n, count, &starts, &columns, &values, index, index, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F,
        ));
        let x = owned!(cusparseDnVecDescr_t, |it| cusparseCreateDnVec(it, n, &input, CUDA_R_32F));
        let y = owned!(cusparseDnVecDescr_t, |it| cusparseCreateDnVec(it, n, &output, CUDA_R_32F));
        let (plain, algorithm, mut bytes) = (CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_SPMV_ALG_DEFAULT, 0usize);
        cusparseSpMV_bufferSize(&handle, plain, &[1f32], &a, &x, &[0f32], &y, CUDA_R_32F, algorithm, &mut bytes)?;
        let workspace = DevicePointer::<u8>::new_on(bytes, stream)?;
        cusparseSpMV(&handle, plain, &[1f32], &a, &x, &[0f32], &y, CUDA_R_32F, algorithm, &workspace)?;
        assert_eq!(download(&output, stream)?, expected);
        Ok(())
    });
}
