use natptr::cublas::CUBLAS_OP_N;
use natptr::cuda::*;
use natptr::cusolver::*;

use crate::{assert_close, download, on_gpu, owned, small_integers, upload};

#[test]
#[ignore = "needs a GPU and cuSOLVER"]
fn a_linear_system_gives_back_its_solution() {
    const N: usize = 50;
    on_gpu(|stream, _| unsafe {
        let mut matrix: Vec<f64> = small_integers(1, N * N).into_iter().map(f64::from).collect();
        (0..N).for_each(|at| matrix[at * N + at] += 5.0 * N as f64);
        let solution: Vec<f64> = (0..N).map(|at| at as f64 - 20.0).collect();
        let row =
            |row: usize| (0..N).map(|column| matrix[column * N + row] * solution[column]).sum();
        let right: Vec<f64> = (0..N).map(row).collect();

        let handle = owned!(cusolverDnHandle_t, |it| cusolverDnCreate(it));
        cusolverDnSetStream(&handle, stream)?;
        let (a, b, n, mut len) = (upload(&matrix, stream)?, upload(&right, stream)?, N as i32, 0);
        cusolverDnDgetrf_bufferSize(&handle, n, n, &a, n, &mut len)?;
        let workspace = DevicePointer::<f64>::new_on(len as usize, stream)?;
        let (pivots, info) = (DevicePointer::<i32>::new_on(N, stream)?, upload(&[-1], stream)?);
        cusolverDnDgetrf(&handle, n, n, &a, n, &workspace, &pivots, &info)?;
        cusolverDnDgetrs(&handle, CUBLAS_OP_N, n, 1, &a, n, &pivots, &b, n, &info)?;
        assert_eq!(download(&info, stream)?, [0]);
        assert_close(&download(&b, stream)?, &solution, 1e-10);
        Ok(())
    });
}
