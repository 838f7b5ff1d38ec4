//! LeNet inference with cuDNN and cuBLAS, call by call as it is written with JavaCPP, under a
//! device budget. The result is compared with the CPU's.

#![allow(unsafe_code)]

mod reference;

use std::error::Error;
use std::process::ExitCode;

use natptr::Result;
use natptr::cublas::*;
use natptr::cuda::*;
use natptr::cudnn::*;
use natptr::prelude::*;
use reference::{CLASSES, KERNEL, Layer, Network, SIDE, noise};

const BATCH: usize = 16;
const TOLERANCE: f64 = 1e-4;
const ONE: &[f32] = &[1.0];
const ZERO: &[f32] = &[0.0];

/// Device memory from `cudaMalloc`, which the current scope frees.
#[track_caller]
fn allocate(len: usize) -> Result<FloatPointer> {
    let mut memory = FloatPointer::null();
    // SAFETY: the memory is new, and only its owner frees it.
    unsafe {
        cudaMalloc(&mut memory, 4 * len.max(1))?;
        memory.freed_by(|memory| cudaFree(&memory))
    }
}

struct Tensor {
    shape: [i32; 4],
    descriptor: cudnnTensorDescriptor_t,
    data: FloatPointer,
}

impl Tensor {
    #[track_caller]
    fn new(shape @ [n, c, h, w]: [i32; 4]) -> Result<Self> {
        let mut descriptor = cudnnTensorDescriptor_t::null();
        // SAFETY: the descriptor is new, and only its owner destroys it.
        let descriptor = unsafe {
            cudnnCreateTensorDescriptor(&mut descriptor)?;
            let descriptor = descriptor.into_owner()?;
            cudnnSetTensor4dDescriptor(
                &descriptor,
                CUDNN_TENSOR_NCHW,
                CUDNN_DATA_FLOAT,
                n,
                c,
                h,
                w,
            )?;
            descriptor
        };
        Ok(Self { shape, descriptor, data: allocate((n * c * h * w) as usize)? })
    }

    #[track_caller]
    fn upload(shape: [i32; 4], values: &[f32]) -> Result<Self> {
        let tensor = Self::new(shape)?;
        assert_eq!(values.len(), shape.iter().product::<i32>() as usize);
        // SAFETY: both ends hold that many bytes.
        unsafe { cudaMemcpy(&tensor.data, values, 4 * values.len(), cudaMemcpyHostToDevice)? };
        Ok(tensor)
    }
}

struct Engine {
    cudnn: cudnnHandle_t,
    cublas: cublasHandle_t,
}

impl Engine {
    fn new() -> Result<Self> {
        let (mut cudnn, mut cublas) = (cudnnHandle_t::null(), cublasHandle_t::null());
        // SAFETY: the handles are new, and only their owners destroy them.
        unsafe {
            cudnnCreate(&mut cudnn)?;
            let cudnn = cudnn.into_owner()?;
            cublasCreate_v2(&mut cublas)?;
            Ok(Self { cudnn, cublas: cublas.into_owner()? })
        }
    }

    fn add_biases(&self, layer: &Layer, y: &Tensor) -> Result<()> {
        let b = Tensor::upload([1, layer.outputs as i32, 1, 1], &layer.biases)?;
        // SAFETY: each tensor's data has its descriptor's shape.
        unsafe {
            cudnnAddTensor(&self.cudnn, ONE, &b.descriptor, &b.data, ONE, &y.descriptor, &y.data)
        }
    }

    #[rustfmt::skip]
    fn convolve(&self, layer: &Layer, x: &Tensor) -> Result<Tensor> {
        let (outputs, inputs, side) = (layer.outputs as i32, layer.inputs as i32, KERNEL as i32);
        let weights = Tensor::upload([outputs, inputs, side, side], &layer.weights)?;
        let mut filter = cudnnFilterDescriptor_t::null();
        let mut convolution = cudnnConvolutionDescriptor_t::null();
        // SAFETY: the descriptors are new, each buffer has its descriptor's shape, and the
        // workspace has the size that cuDNN asks for.
        unsafe {
            cudnnCreateFilterDescriptor(&mut filter)?;
            let filter = filter.into_owner()?;
            cudnnSetFilter4dDescriptor(&filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, outputs, inputs, side, side)?;
            cudnnCreateConvolutionDescriptor(&mut convolution)?;
            let convolution = convolution.into_owner()?;
            cudnnSetConvolution2dDescriptor(&convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)?;
            // Otherwise cuDNN may round the inputs to TF32, which has only 10 bits.
            cudnnSetConvolutionMathType(&convolution, CUDNN_FMA_MATH)?;

            let [mut n, mut c, mut h, mut w] = [0; 4];
            cudnnGetConvolution2dForwardOutputDim(&convolution, &x.descriptor, &filter, &mut n, &mut c, &mut h, &mut w)?;
            let y = Tensor::new([n, c, h, w])?;
            let (algorithm, mut bytes) = (CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, 0usize);
            cudnnGetConvolutionForwardWorkspaceSize(
                &self.cudnn, &x.descriptor, &filter, &convolution, &y.descriptor, algorithm, &mut bytes,
            )?;
            let workspace = allocate(bytes.div_ceil(4))?;
            cudnnConvolutionForward(
                &self.cudnn, ONE, &x.descriptor, &x.data, &filter, &weights.data, &convolution, algorithm,
                &workspace, bytes, ZERO, &y.descriptor, &y.data,
            )?;
            self.add_biases(layer, &y)?;
            Ok(y)
        }
    }

    #[rustfmt::skip]
    fn pool(&self, x: &Tensor) -> Result<Tensor> {
        let [n, c, h, w] = x.shape;
        let (y, mut pooling) = (Tensor::new([n, c, h / 2, w / 2])?, cudnnPoolingDescriptor_t::null());
        // SAFETY: the descriptor is new, and each tensor's data has its descriptor's shape.
        unsafe {
            cudnnCreatePoolingDescriptor(&mut pooling)?;
            let pooling = pooling.into_owner()?;
            cudnnSetPooling2dDescriptor(&pooling, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 2, 2, 0, 0, 2, 2)?;
            cudnnPoolingForward(&self.cudnn, &pooling, ONE, &x.descriptor, &x.data, ZERO, &y.descriptor, &y.data)?;
        }
        Ok(y)
    }

    #[rustfmt::skip]
    fn dense(&self, layer: &Layer, x: &Tensor) -> Result<Tensor> {
        let (batch, outputs, inputs) = (x.shape[0], layer.outputs as i32, layer.inputs as i32);
        let weights = Tensor::upload([outputs, inputs, 1, 1], &layer.weights)?;
        let y = Tensor::new([batch, outputs, 1, 1])?;
        // SAFETY: the matrices have these sizes. cuBLAS reads by columns, so it sees their transposes.
        unsafe {
            cublasSgemm_v2(
                &self.cublas, CUBLAS_OP_T, CUBLAS_OP_N, outputs, batch, inputs,
                ONE, &weights.data, inputs, &x.data, inputs, ZERO, &y.data, outputs,
            )?;
        }
        self.add_biases(layer, &y)?;
        Ok(y)
    }

    #[rustfmt::skip]
    fn rectify(&self, x: &Tensor) -> Result<()> {
        let mut relu = cudnnActivationDescriptor_t::null();
        // SAFETY: the descriptor is new, and cuDNN may apply an activation in place.
        unsafe {
            cudnnCreateActivationDescriptor(&mut relu)?;
            let relu = relu.into_owner()?;
            cudnnSetActivationDescriptor(&relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0.0)?;
            cudnnActivationForward(&self.cudnn, &relu, ONE, &x.descriptor, &x.data, ZERO, &x.descriptor, &x.data)
        }
    }

    /// The probability of each class, for each image.
    #[rustfmt::skip]
    fn classify(&self, network: &Network, images: &[f32]) -> Result<Vec<f32>> {
        let _scope = PointerScope::open();
        let mut x = Tensor::upload([BATCH as i32, 1, SIDE as i32, SIDE as i32], images)?;
        for layer in &network.convolutions {
            x = self.pool(&self.convolve(layer, &x)?)?;
        }
        let hidden = self.dense(&network.dense[0], &x)?;
        self.rectify(&hidden)?;
        let scores = self.dense(&network.dense[1], &hidden)?;
        let (y, result) = (Tensor::new(scores.shape)?, FloatPointer::new(BATCH * CLASSES)?);
        // SAFETY: all three buffers have a value for each image and class.
        unsafe {
            cudnnSoftmaxForward(
                &self.cudnn, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL,
                ONE, &scores.descriptor, &scores.data, ZERO, &y.descriptor, &y.data,
            )?;
            cudaMemcpy(&result, &y.data, 4 * BATCH * CLASSES, cudaMemcpyDeviceToHost)?;
        }
        result.to_vec()
    }
}

fn run(limit: &str) -> Result<(), Box<dyn Error>> {
    let device = Device::new(0)?;
    let (kind, (_, total)) = (device.memory_kind(), device.free_and_total_bytes()?);
    let budget = Budget::root().child("lenet");
    budget.set_limit_for(kind, Some(natptr::parse_size(limit, total)?));
    let _entered = budget.enter();
    set_charge_c_allocations(true);

    let (network, images) = (Network::new(), noise(0, BATCH * SIDE * SIDE, 1.0));
    let on_gpu = Engine::new()?.classify(&network, &images)?;
    let on_cpu = images.chunks(SIDE * SIDE).flat_map(|image| network.classify(image));
    let differences = on_cpu.zip(on_gpu).map(|(cpu, gpu)| (cpu - f64::from(gpu)).abs());
    let largest = differences.max_by(f64::total_cmp).unwrap_or(f64::NAN);
    let usage = budget.usage(kind);
    println!(
        "lenet: {BATCH} images, at most {largest:.1e} from the CPU; {} device bytes at the peak, {} now",
        usage.peak_bytes(),
        usage.used_bytes()
    );
    if largest <= TOLERANCE { Ok(()) } else { Err("the GPU and the CPU disagree".into()) }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.as_slice() {
        [] => run("64M"),
        [limit] => run(limit),
        _ => Err("usage: lenet [BUDGET]".into()),
    };
    outcome
        .map_err(|error| eprintln!("lenet: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
