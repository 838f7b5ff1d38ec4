/* Memory. It starts dirty, and any use after its free is a segmentation fault. */

#include <sys/mman.h>

#include "mock.h"

enum { PAGE = 2 << 20, HEADER = 4096, DIRT = 0xdd, ALREADY_ENABLED = 704 };

typedef struct { Object object; char *start; size_t size, device_bytes; int references; } Allocation;

_Atomic long mock_device_bytes, mock_peak_device_bytes, mock_driver_allocations, mock_free_fails;
_Atomic long mock_context_of_last_free, mock_has_peer_access, mock_peer_grants;
_Atomic long mock_device_capacity = 1L << 30;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Allocation *mapped[1 << 16];

static void *map(void *at, size_t size, int protection) {
    void *start = mmap(at, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    return protection && !mock_is_hollow ? memset(start, DIRT, size) : start;
}

static void unmap(Object *object) {
    Allocation *allocation = (Allocation *)object;
    map(allocation->start, allocation->size, PROT_NONE);
    mock_device_bytes -= allocation->device_bytes;
}

static Allocation *new_allocation(size_t size, size_t device_bytes, long context) {
    if (device_bytes > (size_t)(mock_device_capacity - mock_device_bytes)) return NULL;
    Allocation *allocation = new_object(sizeof(Allocation), context);
    allocation->size = size, allocation->device_bytes = device_bytes, allocation->references = 1, allocation->object.at_reset = unmap;
    if ((mock_device_bytes += device_bytes) > mock_peak_device_bytes) mock_peak_device_bytes = mock_device_bytes;
    mock_driver_allocations++;
    return allocation;
}

/* As on a real device, an allocation of more than half a page takes whole pages. */
static int allocate(void **start, size_t size, int on_device) {
    NEEDS_CONTEXT;
    NOT_IN_A_CAPTURE;
    if (size == 0) return INVALID_VALUE;
    Allocation *allocation = new_allocation(size, !on_device ? 0 : size > PAGE / 2 ? (size + PAGE - 1) / PAGE * PAGE : size, current());
    if (!allocation) return OUT_OF_MEMORY;
    Allocation **header = map(NULL, HEADER + size, PROT_READ | PROT_WRITE);
    *header = allocation;
    *start = allocation->start = (char *)header + HEADER;
    return 0;
}

static int release(char *start) {
    NOT_IN_A_CAPTURE;
    wait_for_device();
    Allocation *allocation = alive(*(Allocation **)(start - HEADER));
    mock_context_of_last_free = current();
    unmap(&allocation->object);
    int status = destroy(allocation);
    return mock_free_fails ? UNKNOWN : status;
}

int cuMemAlloc_v2(void **start, size_t size) { return allocate(start, size, 1); }
int cuMemAllocAsync(void **start, size_t size, void *stream) { return mock_cannot_map ? NOT_SUPPORTED : allocate(start, size, 1); }
int cuMemHostAlloc(void **start, size_t size, unsigned flags) { return allocate(start, size, 0); }
int cuMemFree_v2(void *start) { return release(start); }
int cuMemFreeAsync(void *start, void *stream) { return release(start); }
int cuMemFreeHost(void *start) { return release(start); }
int cuMemGetInfo_v2(size_t *free, size_t *total) { NEEDS_CONTEXT; *free = (*total = mock_device_capacity) - mock_device_bytes; return 0; }

/* Pages, which live while their handle or their one mapping does. */

static Allocation **mapping_at(void *start) { return &mapped[(size_t)start / PAGE % (sizeof mapped / sizeof *mapped)]; }

static int let_go(Allocation *pages) {
    if (--pages->references > 0) { MAY_FAIL; return 0; }
    mock_device_bytes -= pages->device_bytes;
    return destroy(pages);
}

int cuMemGetAllocationGranularity(size_t *page) { MAY_FAIL; *page = PAGE; return 0; }
int cuMemRelease(Allocation *pages) { return let_go(alive(pages)); }

int cuMemAddressReserve(size_t *start, size_t size) {
    MAY_FAIL;
    *start = ((size_t)map(NULL, size + PAGE, PROT_NONE) / PAGE + 1) * PAGE;
    return mock_cannot_map ? NOT_SUPPORTED : 0;
}

int cuMemCreate(Allocation **pages, size_t size) {
    MAY_FAIL;
    if (size == 0 || size % PAGE) return INVALID_VALUE;
    return (*pages = new_allocation(size, size, 0)) ? 0 : OUT_OF_MEMORY;
}

int cuMemMap(char *start, size_t size, size_t offset, Allocation *pages) {
    MAY_FAIL;
    if ((size_t)start % PAGE || size != pages->size) return INVALID_VALUE;
    pthread_mutex_lock(&lock);
    Allocation **entry = mapping_at(start);
    while (*entry) entry = entry == &mapped[0xffff] ? mapped : entry + 1;
    *entry = pages, pages->references++, pages->start = start;
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuMemSetAccess(void *start, size_t size, int *access) {
    MAY_FAIL;
    if (access[1] + 1 == current()) map(start, size, PROT_READ | PROT_WRITE); else mock_peer_grants++;
    return 0;
}

int cuMemUnmap(char *start, size_t size) {
    pthread_mutex_lock(&lock);
    Allocation **entry = mapping_at(start);
    while (!*entry || (*entry)->start != start) entry = entry == &mapped[0xffff] ? mapped : entry + 1;
    Allocation *pages = *entry;
    *entry = NULL;
    pthread_mutex_unlock(&lock);
    if (size != pages->size) abort();
    map(start, size, PROT_NONE);
    return let_go(pages);
}

int cuCtxEnablePeerAccess(long context) { NEEDS_CONTEXT; return mock_has_peer_access++ ? ALREADY_ENABLED : 0; }
int cuPointerGetAttribute(void **seen_as, int attribute, void *start) { NEEDS_CONTEXT; *seen_as = start; return mock_has_peer_access ? 0 : INVALID_VALUE; }

/* The runtime, which makes the first device's context current if no other is. */

typedef struct { size_t width, height, depth; } Extent;
int cudaSetDevice(int device);

static int allocate_lazily(void **start, size_t size, int on_device) {
    if (!current()) cudaSetDevice(0);
    return size ? allocate(start, size, on_device) : (*start = NULL, 0);
}

int cudaMalloc(void **start, size_t size) { return allocate_lazily(start, size, 1); }
int cudaMallocHost(void **start, size_t size) { return allocate_lazily(start, size, 0); }
int cudaMallocPitch(void **start, size_t *pitch, size_t width, size_t height) { return cudaMalloc(start, (*pitch = (width + 511) / 512 * 512) * height); }
int cudaMalloc3D(size_t *pitched, Extent extent) { return cudaMallocPitch((void **)pitched, pitched + 1, extent.width, extent.height * extent.depth); }
int cudaMallocArray(void **array) { return cudaMalloc(array, 1); }
int cuArray3DCreate_v2(void **array) { return allocate(array, 1, 1); }
int cudaFree(void *start) { return mock_free_fails ? UNKNOWN : start ? release(start) : 0; }
int cudaFreeHost(void *start) { return cudaFree(start); }
int cudaFreeArray(void *array) { return cudaFree(array); }
int cuArrayDestroy(void *array) { return release(array); }
