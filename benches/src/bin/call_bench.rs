//! Calls of cuBLAS and its kin, against the same calls from C. The work is as small as it can be,
//! so that the time is the call's. natptr is given owned handles and `DevicePointer`s.

use std::error::Error;
use std::time::{Duration, Instant};

use natptr::cublas::*;
use natptr::cuda::*;
use natptr::cudnn::*;
use natptr::cufft::*;
use natptr::curand::*;
use natptr::{Result, c_library};
use natptr_benches::Target::AtMost;
use natptr_benches::{Race, Results, timed};

const N: i32 = 16;
const ONE: &[f32] = &[1.0];
const ZERO: &[f32] = &[0.0];

c_library! {
    static IN_C = ["library_calls.so"];

    unsafe extern IN_C {
        unsafe fn repeat_axpy(count: u64, handle: *mut c_void, n: i32, x: *const f32, y: *mut f32) -> i32;
        unsafe fn repeat_gemm(count: u64, handle: *mut c_void, n: i32, x: *const f32, y: *mut f32) -> i32;
        unsafe fn repeat_add(count: u64, handle: *mut c_void, shape: *mut c_void, x: *const f32, y: *mut f32) -> i32;
        unsafe fn repeat_fft(count: u64, plan: i32, x: *mut c_void, y: *mut c_void) -> i32;
        unsafe fn repeat_random(count: u64, generator: *mut c_void, n: i32, y: *mut f32) -> i32;
        unsafe fn repeat_describe(count: u64, shape: *mut c_void, n: i32) -> i32;
    }
}

struct Bench {
    stream: Stream,
    results: Results,
}

impl Bench {
    fn row(
        &mut self,
        title: &str,
        ours: impl Fn() -> Result<()>,
        theirs: impl Fn(u64) -> Result<i32>,
    ) {
        // The stream is left idle for the next case, outside the time.
        let drained = |time: Duration| self.stream.synchronize().map(|()| time).unwrap();
        let mut race = Race::default();
        race.add(format!("{title}/natptr"), |count| drained(timed(count, || ours().unwrap())));
        race.add(format!("{title}/C"), |count| {
            let start = Instant::now();
            assert_eq!(theirs(count).unwrap(), 0);
            drained(start.elapsed())
        });
        race.run(&mut self.results);
        self.results.compare(title, title, &[("C", AtMost(1.05))]);
    }
}

#[rustfmt::skip]
fn main() -> Result<(), Box<dyn Error>> {
    let peer = std::env::args().nth(1).ok_or("usage: call_bench LIBRARY_CALLS.so")?;
    let device = Device::new(0)?;
    let (stream, _entered, len) = (Stream::new(&device)?, device.enter()?, N * N);
    let (x, y) = (DevicePointer::<f32>::new_on(len as usize, &stream)?, DevicePointer::<f32>::new_on(len as usize, &stream)?);
    let (complex_x, complex_y) = (x.get_pointer_as::<[f32; 2]>(0)?, y.get_pointer_as::<[f32; 2]>(0)?);
    let (mut blas, mut dnn) = (cublasHandle_t::null(), cudnnHandle_t::null());
    let (mut shape, mut generator, mut plan) = (cudnnTensorDescriptor_t::null(), curandGenerator_t::null(), 0);
    // SAFETY: the file is built from `library_calls.c`. The handles are new, and no call reaches past
    // the `N * N` floats of a buffer.
    unsafe {
        IN_C.load_from(peer)?;
        cublasCreate(&mut blas)?;
        cudnnCreate(&mut dnn)?;
        cudnnCreateTensorDescriptor(&mut shape)?;
        curandCreateGenerator(&mut generator, CURAND_RNG_PSEUDO_PHILOX4_32_10)?;
        cufftPlan1d(&mut plan, len / 2, CUFFT_C2C, 1)?;
        let (blas, dnn, shape) = (blas.into_owner()?, dnn.into_owner()?, shape.into_owner()?);
        let (generator, _plan) = (generator.into_owner()?, own_plan(plan)?);
        cublasSetStream(&blas, &stream)?;
        cudnnSetStream(&dnn, &stream)?;
        curandSetStream(&generator, &stream)?;
        cufftSetStream(plan, &stream)?;

        let mut bench = Bench { stream, results: Results::default() };
        bench.results.print_header();
        bench.row(
            "cudnnSetTensor4dDescriptor",
            || cudnnSetTensor4dDescriptor(&shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, N, N),
            |count| repeat_describe(count, &shape, N),
        );
        bench.row(
            "cublasSaxpy",
            || cublasSaxpy(&blas, len, ONE, &x, 1, &y, 1),
            |count| repeat_axpy(count, &blas, len, &x, &y),
        );
        bench.row(
            "cublasSgemm",
            || cublasSgemm(&blas, CUBLAS_OP_N, CUBLAS_OP_N, N, N, N, ONE, &x, N, &x, N, ZERO, &y, N),
            |count| repeat_gemm(count, &blas, N, &x, &y),
        );
        bench.row(
            "cudnnAddTensor",
            || cudnnAddTensor(&dnn, ONE, &shape, &x, ONE, &shape, &y),
            |count| repeat_add(count, &dnn, &shape, &x, &y),
        );
        bench.row(
            "cufftExecC2C",
            || cufftExecC2C(plan, &complex_x, &complex_y, CUFFT_FORWARD),
            |count| repeat_fft(count, plan, &x, &y),
        );
        bench.row(
            "curandGenerateUniform",
            || curandGenerateUniform(&generator, &y, len as usize),
            |count| repeat_random(count, &generator, len, &y),
        );
        bench.results.print_summary();
    }
    Ok(())
}
