use natptr::cuda::*;
use natptr::cudnn::*;

use crate::{download, on_gpu, owned, small_integers, upload};

#[test]
#[ignore = "needs a GPU and cuDNN"]
#[rustfmt::skip]
fn a_convolution_equals_the_cpus() {
    const SIDE: usize = 10;
    const OUT: usize = SIDE - 2;
    on_gpu(|stream, _| unsafe {
        let (image, taps) = (small_integers(1, SIDE * SIDE), small_integers(2, 9));
        let at = |y: usize, x: usize| (0..9).map(|tap| taps[tap] * image[(y + tap / 3) * SIDE + x + tap % 3]).sum();
        let expected: Vec<f32> = (0..OUT * OUT).map(|place| at(place / OUT, place % OUT)).collect();

        let handle = owned!(cudnnHandle_t, |it| cudnnCreate(it));
        cudnnSetStream(&handle, stream)?;
        let input = owned!(cudnnTensorDescriptor_t, |it| cudnnCreateTensorDescriptor(it));
        let output = owned!(cudnnTensorDescriptor_t, |it| cudnnCreateTensorDescriptor(it));
        let filter = owned!(cudnnFilterDescriptor_t, |it| cudnnCreateFilterDescriptor(it));
        let convolution = owned!(cudnnConvolutionDescriptor_t, |it| cudnnCreateConvolutionDescriptor(it));
        let bad = cudnnSetTensor4dDescriptor(&input, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, -1, 1, 1, 1).unwrap_err();
        assert!(bad.to_string().contains("CUDNN_STATUS_BAD_PARAM (2000): "), "{bad}");
        for (tensor, side) in [(&input, SIDE as i32), (&output, OUT as i32)] {
            cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, side, side)?;
        }
        cudnnSetFilter4dDescriptor(&filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 3, 3)?;
        cudnnSetConvolution2dDescriptor(&convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)?;

        let (algorithm, mut bytes) = (CUDNN_CONVOLUTION_FWD_ALGO_GEMM, 0usize);
        cudnnGetConvolutionForwardWorkspaceSize(&handle, &input, &filter, &convolution, &output, algorithm, &mut bytes)?;
        let workspace = DevicePointer::<u8>::new_on(bytes, stream)?;
        let (x, w) = (upload(&image, stream)?, upload(&taps, stream)?);
        let y = DevicePointer::<f32>::new_on(OUT * OUT, stream)?;
        cudnnConvolutionForward(
            &handle, &[1f32], &input, &x, &filter, &w, &convolution, algorithm, &workspace, bytes, &[0f32], &output, &y,
        )?;
        assert_eq!(download(&y, stream)?, expected);
        Ok(())
    });
}
