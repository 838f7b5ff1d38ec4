/* Devices, contexts, and the objects that belong to them. */

#include <unistd.h>

#include "mock.h"

_Atomic long mock_calls, mock_failing_call, mock_live_objects, mock_listed_pid, mock_fault, mock_cannot_map;

static _Atomic int is_torn_down;
static _Atomic long resets[3];
static Object *_Atomic objects;
static __thread long contexts[16];
static __thread int depth;

int is_failing(void) {
    if (is_torn_down) abort();
    return ++mock_calls == mock_failing_call;
}

long current(void) { return depth ? contexts[depth - 1] : 0; }

void *new_object(size_t size, long context) {
    Object *object = calloc(1, size < sizeof(Object) ? sizeof(Object) : size);
    object->context = context;
    object->next = __atomic_exchange_n(&objects, object, __ATOMIC_SEQ_CST);
    mock_live_objects++;
    return object;
}

void *alive(void *object) {
    if (((Object *)object)->is_dead) abort();
    return object;
}

int destroy(void *object) {
    ((Object *)alive(object))->is_dead = 1;
    mock_live_objects--;
    MAY_FAIL;
    return 0;
}

/* The pause gives other threads the time to make a call that comes too late. */
static void tear_down(void) { is_torn_down = 1; usleep(20000); }
static void start(void) { atexit(tear_down); }

int cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    MAY_FAIL;
    return 0;
}

int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuGetErrorString(int status, const char **text) { *text = "the mock says no"; return 0; }
int cuDeviceGetCount(int *count) { MAY_FAIL; *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { MAY_FAIL; *device = ordinal; return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, device, 16); return 0; }
int cuDevicePrimaryCtxRetain(long *context, int device) { MAY_FAIL; *context = device + 1; return 0; }
int cuCtxGetCurrent(long *context) { MAY_FAIL; *context = current(); return 0; }
int cuCtxGetDevice(int *device) { NEEDS_CONTEXT; *device = current() - 1; return 0; }
int cuCtxGetId(long context, long *id) { MAY_FAIL; *id = context + 3 * resets[context]; return 0; }
int cuCtxPushCurrent_v2(long context) { MAY_FAIL; contexts[depth++] = context; return 0; }
int cuCtxPopCurrent_v2(long *context) { depth--; MAY_FAIL; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { CAN_MAP = 102, HAS_POOLS = 115 };
    MAY_FAIL;
    *value = mock_cannot_map && (attribute == CAN_MAP || attribute == HAS_POOLS) ? 0 : 1000 * attribute + device;
    return 0;
}

int cuDevicePrimaryCtxReset_v2(int device) {
    resets[device + 1]++;
    for (Object *object = objects; object; object = object->next) {
        if (object->context != device + 1 || object->is_dead) continue;
        if (object->at_reset) object->at_reset(object);
        destroy(object);
    }
    return 0;
}

int cudaRuntimeGetVersion(int *version) { *version = 13000; return 0; }
const char *cudaGetErrorString(int status) { return "the mock says no"; }
int cudaSetDevice(int device) { contexts[(depth += !depth) - 1] = device + 1; return 0; }
int cudaDeviceReset(void) { return cuDevicePrimaryCtxReset_v2(current() ? current() - 1 : 0); }
