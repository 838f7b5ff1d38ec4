/* The C side of call_bench: each function makes one call `count` times, and returns the failures. */
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>
#include <curand.h>

static const float one = 1, zero = 0;

#define REPEAT(call) \
    int failures = 0; \
    for (unsigned long i = 0; i < count; i++) failures += (call) != 0; \
    return failures;

int repeat_axpy(unsigned long count, cublasHandle_t handle, int n, const float *x, float *y) {
    REPEAT(cublasSaxpy(handle, n, &one, x, 1, y, 1))
}

int repeat_gemm(unsigned long count, cublasHandle_t handle, int n, const float *x, float *y) {
    REPEAT(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, x, n, x, n, &zero, y, n))
}

int repeat_add(unsigned long count, cudnnHandle_t handle, cudnnTensorDescriptor_t shape, const float *x, float *y) {
    REPEAT(cudnnAddTensor(handle, &one, shape, x, &one, shape, y))
}

int repeat_fft(unsigned long count, cufftHandle plan, cufftComplex *x, cufftComplex *y) {
    REPEAT(cufftExecC2C(plan, x, y, CUFFT_FORWARD))
}

int repeat_random(unsigned long count, curandGenerator_t generator, int n, float *y) {
    REPEAT(curandGenerateUniform(generator, y, n))
}

int repeat_describe(unsigned long count, cudnnTensorDescriptor_t shape, int n) {
    REPEAT(cudnnSetTensor4dDescriptor(shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, n, n))
}
