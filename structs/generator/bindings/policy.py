"""What the headers cannot say, decided once by a maintainer."""

import re

STATUSES = frozenset({"CUresult", "cudaError", "nvmlReturn_t", "nvrtcResult", "NppStatus"})

# Queries that no argument can turn into undefined behaviour and that free or reset nothing.
# Each pointer that they take is to exactly one element.
_SAFE = """
    cuInit cuDriverGetVersion cuDeviceGet cuDeviceGetCount cuDeviceGetAttribute cuDeviceTotalMem
    cuDeviceGetUuid cuDeviceComputeCapability cuDeviceCanAccessPeer cuDeviceGetP2PAttribute
    cuDevicePrimaryCtxGetState cuCtxGetDevice cuCtxGetFlags cuCtxGetLimit cuCtxGetCacheConfig
    cuCtxGetStreamPriorityRange cuCtxSynchronize cuMemGetInfo
    cudaDriverGetVersion cudaRuntimeGetVersion cudaGetDevice cudaGetDeviceCount cudaGetDeviceFlags
    cudaGetDeviceProperties cudaDeviceGetAttribute cudaDeviceCanAccessPeer cudaDeviceGetP2PAttribute
    cudaDeviceGetLimit cudaDeviceGetCacheConfig cudaDeviceGetStreamPriorityRange cudaMemGetInfo
    cudaDeviceSynchronize cudaGetLastError cudaPeekAtLastError cudaGetErrorName cudaGetErrorString
    cudaCreateChannelDesc
    nvmlInit nvmlErrorString nvmlDeviceGetCount nvmlSystemGetCudaDriverVersion
    nvrtcVersion nvrtcGetErrorString nvrtcGetNumSupportedArchs
    nppGetLibVersion
"""
SAFE = frozenset(_SAFE.split())

# The text that these return lives as long as the library, which is never unloaded.
STATIC_TEXT = frozenset(
    {"cudaGetErrorName", "cudaGetErrorString", "nvmlErrorString", "nvrtcGetErrorString"}
)

# Records that grew at the end in CUDA 13 and that no call takes an array of, so that an older
# library can be given the longer one.
NEVER_IN_ARRAYS = frozenset(
    {
        "cudaExternalMemoryBufferDesc",
        "cudaExternalMemoryHandleDesc",
        "cudaExternalMemoryMipmappedArrayDesc",
        "cudaExternalSemaphoreHandleDesc",
        "cudaPointerAttributes",
        "cudaResourceDesc",
        "cudaResourceViewDesc",
    }
)

# What each call that allocates or frees tells the accounts, as a call into `cuda/c_allocations`.
CHARGES = {
    "cuArray3DCreate": "driver_array(pHandle, pAllocateArray, 1)",
    "cuArrayCreate": "flat_driver_array(pHandle, pAllocateArray)",
    "cuArrayDestroy": "free(hArray.addr())",
    "cuCtxDestroy": "destroy_context(ctx)",
    "cuDevicePrimaryCtxReset": "reset(Some(dev))",
    "cuMemAlloc": "on_device(dptr, bytesize)",
    "cuMemAllocAsync": "pooled(dptr, bytesize)",
    "cuMemAllocFromPoolAsync": "pooled(dptr, bytesize)",
    "cuMemAllocHost": "pinned(pp, bytesize)",
    "cuMemAllocManaged": "on_device(dptr, bytesize)",
    "cuMemAllocPitch": "pitched(dptr, WidthInBytes, Height)",
    "cuMemCreate": "physical(handle, size, prop)",
    "cuMemFree": "free(dptr as usize)",
    "cuMemFreeAsync": "free(dptr as usize)",
    "cuMemFreeHost": "free(p.addr())",
    "cuMemHostAlloc": "pinned(pp, bytesize)",
    "cuMemMap": "map(ptr, handle)",
    "cuMemRelease": "release(handle)",
    "cuMemUnmap": "unmap(ptr, size)",
    "cuMipmappedArrayCreate": "driver_array(pHandle, pMipmappedArrayDesc, numMipmapLevels)",
    "cuMipmappedArrayDestroy": "free(hMipmappedArray.addr())",
    "cudaDeviceReset": "reset(None)",
    "cudaFree": "free(devPtr.addr())",
    "cudaFreeArray": "free(array.addr())",
    "cudaFreeAsync": "free(devPtr.addr())",
    "cudaFreeHost": "free(ptr.addr())",
    "cudaFreeMipmappedArray": "free(mipmappedArray.addr())",
    "cudaHostAlloc": "pinned(pHost, size)",
    "cudaMalloc": "on_device(devPtr, size)",
    "cudaMalloc3D": "volume(pitchedDevPtr, charge::sides(extent))",
    "cudaMalloc3DArray": "array(array, desc, charge::sides(extent), 1, flags)",
    "cudaMallocArray": "array(array, desc, [width, height, 0], 1, flags)",
    "cudaMallocAsync": "pooled(devPtr, size)",
    "cudaMallocFromPoolAsync": "pooled(ptr, size)",
    "cudaMallocHost": "pinned(ptr, size)",
    "cudaMallocManaged": "on_device(devPtr, size)",
    "cudaMallocMipmappedArray": (
        "array(mipmappedArray, desc, charge::sides(extent), numLevels, flags)"
    ),
    "cudaMallocPitch": "pitched(devPtr, width, height)",
}


def is_spare(path: str) -> bool:
    """Whether a member only holds room, which a later release may give a meaning."""
    return bool(re.search(r"reserved|_oversize|_internal_padding|(^|\.)pad$", path, re.IGNORECASE))


def is_summary(constant: str) -> bool:
    """Whether an enum's value counts or combines the others, and so moves when one is added."""
    return bool(re.search(r"(_MAX|Max|_COUNT|Count|_NUM_OPTIONS|_MASK|_FLAGS)$", constant))
