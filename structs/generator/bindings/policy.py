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


def is_spare(path: str) -> bool:
    """Whether a member only holds room, which a later release may give a meaning."""
    return bool(re.search(r"reserved|_oversize|_internal_padding|(^|\.)pad$", path, re.IGNORECASE))


def is_summary(constant: str) -> bool:
    """Whether an enum's value counts or combines the others, and so moves when one is added."""
    return bool(re.search(r"(_MAX|Max|_COUNT|Count|_NUM_OPTIONS|_MASK|_FLAGS)$", constant))
