/* NVIDIA declares the 16-bit float types only in C++, as classes. Each has the layout of a C struct. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifndef __cplusplus
typedef __half_raw __half;
typedef __half2_raw __half2;
typedef __nv_bfloat16_raw __nv_bfloat16;
typedef __nv_bfloat162_raw __nv_bfloat162;
#endif
