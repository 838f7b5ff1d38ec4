/* A stand-in for libcuda and libnvidia-ml, to inject faults and to pause asynchronous work.
 * It has two devices. Their memory is malloc'd, and all streams share one queue. */

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_CONTEXT = 201, NOT_READY = 600, CAPTURE_UNSUPPORTED = 900, UNKNOWN = 999 };

/* The test reads and writes these by name, between calls. */
_Atomic long mock_calls, mock_failing_call, mock_live_objects, mock_driver_allocations, mock_waits;
_Atomic long mock_free_fails, mock_context_of_last_free, mock_device_bytes, mock_listed_pid, mock_is_capturing;
_Atomic long mock_device_capacity = 1L << 30;

static int is_failing(void) { return ++mock_calls == mock_failing_call; }
#define MAY_FAIL if (is_failing()) return UNKNOWN
#define NEEDS_CONTEXT MAY_FAIL; if (!current()) return INVALID_CONTEXT

static void *new_object(size_t size) { mock_live_objects++; return calloc(1, size); }
/* A destroyed object is gone even when the call is made to fail, so any that is left is a leak. */
static int destroy(void *object) { mock_live_objects--; free(object); MAY_FAIL; return 0; }

/* Devices and contexts. The context of device n is the number n + 1. */

static __thread long contexts[16];
static __thread int depth;
static long current(void) { return depth ? contexts[depth - 1] : 0; }

int cuInit(unsigned flags) { MAY_FAIL; return 0; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuGetErrorString(int status, const char **text) { *text = "the mock says no"; return 0; }
int cuDeviceGetCount(int *count) { MAY_FAIL; *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { MAY_FAIL; *device = ordinal; return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, device, 16); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { MAY_FAIL; *value = 1000 * attribute + device; return 0; }
int cuDevicePrimaryCtxRetain(long *context, int device) { MAY_FAIL; *context = device + 1; return 0; }
int cuCtxGetCurrent(long *context) { MAY_FAIL; *context = current(); return 0; }
int cuCtxPushCurrent_v2(long context) { MAY_FAIL; contexts[depth++] = context; return 0; }
int cuCtxPopCurrent_v2(long *context) { depth--; MAY_FAIL; return 0; }

/* The queue. While it is paused, copies and fills pile up. */

typedef struct { void *target; const void *source; int byte; size_t size; } Work;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static Work queue[64];
static long given, done;
static int paused;

static void run_queue(void) {
    for (; !paused && done < given; done++) {
        Work work = queue[done % 64];
        work.source ? memcpy(work.target, work.source, work.size) : memset(work.target, work.byte, work.size);
    }
    pthread_cond_broadcast(&progress);
}

#define LOCKED(statement) pthread_mutex_lock(&lock); statement; pthread_mutex_unlock(&lock)

void mock_pause(int on) { LOCKED(paused = on; run_queue()); }
static int give(Work work) { LOCKED(queue[given++ % 64] = work; run_queue()); return 0; }
static long end_of_queue(void) { LOCKED(long end = given); return end; }
static int wait_for(long end) { LOCKED(while (done < end) pthread_cond_wait(&progress, &lock)); return 0; }
static int query(long end) { LOCKED(int status = done < end ? NOT_READY : 0); return status; }

int cuMemcpyAsync(void *target, void *source, size_t size, void *stream) { NEEDS_CONTEXT; return give((Work){target, source, 0, size}); }
int cuMemsetD8Async(void *target, unsigned char byte, size_t size, void *stream) { NEEDS_CONTEXT; return give((Work){target, NULL, byte, size}); }
int cuCtxSynchronize(void) { NEEDS_CONTEXT; return wait_for(end_of_queue()); }

typedef struct { char policy[64]; } Stream;

int cuStreamCreate(void **stream, unsigned flags) { NEEDS_CONTEXT; *stream = new_object(sizeof(Stream)); return 0; }
int cuStreamDestroy_v2(void *stream) { return destroy(stream); }
int cuStreamGetFlags(void *stream, unsigned *flags) { MAY_FAIL; *flags = stream != NULL; return 0; }
int cuStreamSynchronize(void *stream) { NEEDS_CONTEXT; return wait_for(end_of_queue()); }
int cuStreamQuery(void *stream) { NEEDS_CONTEXT; return query(end_of_queue()); }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) { NEEDS_CONTEXT; mock_waits++; return 0; }
int cuStreamSetAttribute(Stream *stream, int id, void *value) { MAY_FAIL; memcpy(stream->policy, value, 64); return 0; }
int cuStreamGetAttribute(Stream *stream, int id, void *value) { MAY_FAIL; memcpy(value, stream->policy, 64); return 0; }

int cuEventCreate(long **event, unsigned flags) { NEEDS_CONTEXT; *event = new_object(sizeof(long)); return 0; }
int cuEventDestroy_v2(long *event) { return destroy(event); }
int cuEventRecord(long *event, void *stream) { NEEDS_CONTEXT; *event = end_of_queue(); return 0; }
int cuEventSynchronize(long *event) { MAY_FAIL; return wait_for(*event); }
int cuThreadExchangeStreamCaptureMode(int *mode) { return 0; }
int cuEventQuery(long *event) { MAY_FAIL; return mock_is_capturing ? CAPTURE_UNSUPPORTED : query(*event); }

/* Memory. It starts dirty, with its size in front. */

static int allocate(void **block, size_t size, int on_device) {
    if (size == 0) return INVALID_VALUE;
    if (on_device && mock_device_bytes + (long)size > mock_device_capacity) return OUT_OF_MEMORY;
    size_t *header = new_object(size + 16);
    mock_device_bytes += header[0] = on_device ? size : 0;
    mock_driver_allocations++;
    *block = memset(header + 2, 0xdd, size);
    return 0;
}

static int release(size_t *block) {
    mock_context_of_last_free = current();
    mock_device_bytes -= block[-2];
    int status = destroy(block - 2);
    return mock_free_fails ? UNKNOWN : status;
}

int cuMemAlloc_v2(void **block, size_t size) { NEEDS_CONTEXT; return allocate(block, size, 1); }
int cuMemAllocAsync(void **block, size_t size, void *stream) { NEEDS_CONTEXT; return allocate(block, size, 1); }
int cuMemHostAlloc(void **block, size_t size, unsigned flags) { NEEDS_CONTEXT; return allocate(block, size, 0); }
int cuMemFree_v2(void *block) { return release(block); }
int cuMemFreeHost(void *block) { return release(block); }

/* Code. Every kernel takes a pointer and a 32-bit value, and stores the value there. */

int cuLibraryLoadData(void **library) { MAY_FAIL; *library = new_object(1); return 0; }
int cuLibraryUnload(void *library) { return destroy(library); }
int cuLibraryGetKernel(void **kernel, void *library, const char *name) { MAY_FAIL; *kernel = library; return 0; }
int cuKernelGetFunction(void **function, void *kernel) { NEEDS_CONTEXT; *function = kernel; return 0; }
int cuKernelGetParamInfo(void *kernel, size_t index, size_t *offset, size_t *size) {
    MAY_FAIL;
    *size = index == 0 ? 8 : 4;
    return index < 2 ? 0 : INVALID_VALUE;
}
int cuLaunchKernel(void *function, int x, int y, int z, int width, int height, int deep, int shared, void *stream, void **parameters) {
    NEEDS_CONTEXT;
    return give((Work){*(void **)parameters[0], NULL, *(int *)parameters[1], 1});
}

/* Semaphores and graphs, which do nothing. */

int close(int fd);
int cuImportExternalSemaphore(void **semaphore, int *description) { NEEDS_CONTEXT; close(description[2]); *semaphore = new_object(1); return 0; }
int cuDestroyExternalSemaphore(void *semaphore) { return destroy(semaphore); }
int cuGraphCreate(void **graph, unsigned flags) { MAY_FAIL; *graph = new_object(1); return 0; }
int cuGraphDestroy(void *graph) { return destroy(graph); }
int cuGraphAddExternalSemaphoresSignalNode(void **node, void *graph) { MAY_FAIL; *node = graph; return 0; }
int cuGraphInstantiateWithFlags(void **exec, void *graph) { NEEDS_CONTEXT; *exec = new_object(1); return 0; }
int cuGraphExecDestroy(void *exec) { return destroy(exec); }
int cuGraphLaunch(void *exec, void *stream) { NEEDS_CONTEXT; return 0; }

/* NVML. Metric 8 is unassigned, and 0 and those from 210 on are invalid, as on the real driver. */

typedef struct { unsigned id, status; double value; const char *names[3]; } Metric;
typedef struct { unsigned version, count; void *samples[2]; Metric metrics[]; } MetricsGet;
typedef struct { unsigned pid; uint64_t bytes; unsigned instances[2]; } Process;

int nvmlInit_v2(void) { MAY_FAIL; return 0; }
int nvmlSystemGetNVMLVersion(char *version, unsigned size) { strcpy(version, "13.580.178.04"); return 0; }
const char *nvmlErrorString(int status) { return "the mock says no"; }
int nvmlDeviceGetCount_v2(unsigned *count) { MAY_FAIL; *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { MAY_FAIL; *device = index + 1; return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *device) { MAY_FAIL; *device = uuid[5] - '0' + 1; return 0; }
int nvmlGpmSampleAlloc(void **sample) { MAY_FAIL; *sample = new_object(1); return 0; }
int nvmlGpmSampleFree(void *sample) { return destroy(sample); }
int nvmlGpmSampleGet(void *device, void *sample) { MAY_FAIL; return 0; }

int nvmlGpmMetricsGet(MetricsGet *get) {
    MAY_FAIL;
    if (get->version != 1 || get->count == 0 || get->count > 98) return 2;
    for (Metric *metric = get->metrics; metric < get->metrics + get->count; metric++) {
        if (metric->id == 0 || metric->id >= 210) metric->status = 2;
        else if (metric->id != 8) *metric = (Metric){metric->id, 0, metric->id * 10.0, {"short", "long", "%"}};
    }
    return 0;
}

/* Twenty processes, so that the first buffer is too small. The last has `mock_listed_pid`. */
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, Process *list) {
    MAY_FAIL;
    unsigned room = *count;
    *count = 20;
    if (room < 20) return 7;
    for (int at = 0; at < 19; at++) list[at] = (Process){0, UINT64_MAX};
    list[19] = (Process){mock_listed_pid, mock_device_bytes + 500};
    return 0;
}
