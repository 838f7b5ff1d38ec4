/* A program may use only one of cuBLAS's two APIs, and the bindings have both. */
#include <sixteen_bit.h>

#include <cublas.h>
#undef CUBLAS_H_
#include <cublas_v2.h>
