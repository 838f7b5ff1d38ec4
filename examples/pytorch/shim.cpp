// The functions that PyTorch calls. They turn natptr's failures into its exceptions, which Rust
// cannot throw. PyTorch would take a null block for a tensor that has no data yet.

#include <c10/util/Exception.h>

#include <cstddef>
#include <cstdint>

extern "C" {

void *natptr_allocate(size_t bytes, uint16_t device, void *stream);
void natptr_free(void *block);
bool natptr_record_stream(void *block, void *stream);
const char *natptr_failure(bool *lacks_memory);

static void check(bool has_succeeded) {
    if (has_succeeded) return;
    bool lacks_memory = false;
    const char *message = natptr_failure(&lacks_memory);
    TORCH_CHECK_WITH(OutOfMemoryError, !lacks_memory, message);
    TORCH_CHECK(false, message);
}

void *shim_allocate(size_t bytes, int device, void *stream) {
    // PyTorch's own allocator gives an empty tensor no block either.
    if (bytes == 0) return nullptr;
    void *block = natptr_allocate(bytes, device, stream);
    check(block != nullptr);
    return block;
}

void shim_free(void *block, size_t, int, void *) { natptr_free(block); }

void shim_record_stream(void *block, void *stream) { check(natptr_record_stream(block, stream)); }
}
