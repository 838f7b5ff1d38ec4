/* The EGL types that CUDA's interop headers name, so that no graphics SDK is needed. */
#pragma once
typedef int EGLint;
typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;
