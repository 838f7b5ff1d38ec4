#include "mock.h"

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
int nvmlGpmSampleAlloc(void **sample) { MAY_FAIL; *sample = new_object(1, 0); return 0; }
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

_Atomic long mock_other_pid;

/* Twenty processes, so that the first buffer is too small. The last has `mock_listed_pid`. */
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, Process *list) {
    MAY_FAIL;
    unsigned capacity = *count;
    *count = 20;
    if (capacity < 20) return 7;
    for (int at = 0; at < 19; at++) list[at] = (Process){mock_other_pid, UINT64_MAX};
    list[19] = (Process){mock_listed_pid, mock_device_bytes + 500};
    return 0;
}
