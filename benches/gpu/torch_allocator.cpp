// PyTorch's caching allocator through its lowest calls, as a library for trace_bench.

#include <c10/cuda/CUDACachingAllocator.h>

namespace allocator = c10::cuda::CUDACachingAllocator;

extern "C" {
void torch_start() { allocator::init(1); }
void *torch_allocate(size_t bytes, cudaStream_t stream) { return allocator::raw_alloc_with_stream(bytes, stream); }
void torch_free(void *allocation) { allocator::raw_delete(allocation); }
void torch_empty_cache() { allocator::emptyCache(); }
}
