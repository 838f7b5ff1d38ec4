/* NVRTC. It is older than the devices, and so can make only PTX for them. */

#include "mock.h"

int nvrtcVersion(int *major, int *minor) { *major = 13; return *minor = 0; }
int nvrtcGetNumSupportedArchs(int *count) { *count = 2; return 0; }
int nvrtcGetSupportedArchs(int *known) { known[0] = 80, known[1] = 90; return 0; }
int nvrtcCreateProgram(void **program) { *program = new_object(1, 0); return 0; }
int nvrtcDestroyProgram(void **program) { return destroy(*program); }
int nvrtcGetPTXSize(void *program, size_t *size) { *size = 4; return 0; }
int nvrtcGetPTX(void *program, char *text) { strcpy(text, "ptx"); return 0; }

/* It takes as much stack as the real one does for deeply nested source. */
int nvrtcCompileProgram(void *program, int count, const char **options) {
    volatile char frames[32 << 20];
    for (size_t at = sizeof frames; at > 0; at -= 4096) frames[at - 1] = 0;
    return count == 1 && strcmp(options[0], "--gpu-architecture=compute_90") == 0 ? 0 : 5;
}
