//! `y = a * x + y` with the runtime API and NVRTC, line by line as it is written with JavaCPP.

#![allow(unsafe_code)]

use std::process::ExitCode;

use natptr::Result;
use natptr::cuda::*;
use natptr::ffi::NULL;
use natptr::nvrtc::*;
use natptr::prelude::*;

const SOURCE: &str = r#"
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}"#;

fn saxpy(a: f32, x: &FloatPointer, y: &FloatPointer) -> Result<()> {
    let _scope = PointerScope::open();
    let n = x.capacity().min(y.capacity());
    let bytes = n * x.sizeof();
    // SAFETY: each call gets live handles and buffers of the sizes given, and the kernel stays
    // within `n` elements.
    unsafe {
        cudaSetDevice(0)?;
        let prop = cudaDeviceProp::try_default()?;
        cudaGetDeviceProperties(&prop, 0)?;
        let arch = format!("--gpu-architecture=sm_{}{}", prop.major()?, prop.minor()?);

        let mut program = nvrtcProgram::null();
        nvrtcCreateProgram(&mut program, SOURCE, "saxpy.cu", 0, NULL, NULL)?;
        nvrtcCompileProgram(&program, 1, &PointerPointer::from_strings([arch.as_str()])?)?;
        let size = SizeTPointer::new(1)?;
        nvrtcGetCUBINSize(&program, &size)?;
        let cubin = BytePointer::new(size.get(0)?)?;
        nvrtcGetCUBIN(&program, &cubin)?;
        nvrtcDestroyProgram(&mut program)?;

        let (mut module, mut kernel) = (CUmodule::null(), CUfunction::null());
        cuModuleLoadData(&mut module, &cubin)?;
        cuModuleGetFunction(&mut kernel, &module, "saxpy")?;

        let (mut d_x, mut d_y) = (FloatPointer::null(), FloatPointer::null());
        cudaMalloc(&mut d_x, bytes)?;
        cudaMalloc(&mut d_y, bytes)?;
        cudaMemcpy(&d_x, x, bytes, cudaMemcpyHostToDevice)?;
        cudaMemcpy(&d_y, y, bytes, cudaMemcpyHostToDevice)?;

        let args = PointerPointer::new(4)?;
        args.put(0, &FloatPointer::from_slice(&[a])?)?;
        args.put(1, PointerPointer::new(1)?.put(0, &d_x)?)?;
        args.put(2, PointerPointer::new(1)?.put(0, &d_y)?)?;
        args.put(3, &IntPointer::from_slice(&[n as i32])?)?;
        cuLaunchKernel(&kernel, n.div_ceil(256) as u32, 1, 1, 256, 1, 1, 0, NULL, &args, NULL)?;
        cudaMemcpy(y, &d_y, bytes, cudaMemcpyDeviceToHost)?;

        cudaFree(&d_x)?;
        cudaFree(&d_y)?;
        cuModuleUnload(&module)
    }
}

/// The number of elements that differ from the CPU's.
fn compare_with_cpu() -> Result<usize> {
    let x: Vec<f32> = (0..1_000_003).map(|i| (i as f32).sin()).collect();
    let y: Vec<f32> = (0..1_000_003).map(|i| (i as f32).sqrt()).collect();
    let result = FloatPointer::from_slice(&y)?;
    saxpy(2.5, &FloatPointer::from_slice(&x)?, &result)?;
    let expected = x.iter().zip(&y).map(|(x, y)| 2.5f32.mul_add(*x, *y));
    Ok(expected.zip(result.to_vec()?).filter(|(cpu, gpu)| cpu != gpu).count())
}

fn main() -> ExitCode {
    match compare_with_cpu() {
        Ok(0) => {
            println!("saxpy: the result equals the CPU's");
            return ExitCode::SUCCESS;
        }
        Ok(wrong) => eprintln!("saxpy: {wrong} elements differ from the CPU's"),
        Err(error) => eprintln!("saxpy: {error}"),
    }
    ExitCode::FAILURE
}
