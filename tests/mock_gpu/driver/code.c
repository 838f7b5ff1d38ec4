/* Kernels, graphs and semaphores. Every kernel takes a pointer and a 32-bit value, and stores the
 * value's lowest byte there. With -1 it runs until `mock_open_gates` instead. */

#include <unistd.h>

#include "mock.h"

enum { STATIC_SHARED = 1, DYNAMIC_SHARED = 8, STATIC_BYTES = 1024, DEFAULT_SHARED_BYTES = 48 << 10 };

typedef struct { Object object; int dynamic_shared; } Library;

int cuLibraryLoadData(Library **library) {
    MAY_FAIL;
    *library = new_object(sizeof(Library), 0);
    (*library)->dynamic_shared = DEFAULT_SHARED_BYTES - STATIC_BYTES;
    return 0;
}

int cuLibraryUnload(void *library) { return destroy(library); }
int cuLibraryGetKernel(void **kernel, void *library, const char *name) { MAY_FAIL; *kernel = library; return 0; }
int cuKernelGetFunction(void **function, void *kernel) { NEEDS_CONTEXT; *function = kernel; return 0; }
int cuFuncGetAttribute(int *value, int name, Library *function) { MAY_FAIL; *value = name == STATIC_SHARED ? STATIC_BYTES : function->dynamic_shared; return 0; }
int cuFuncSetAttribute(Library *function, int name, int value) { MAY_FAIL; function->dynamic_shared = value; return name == DYNAMIC_SHARED ? 0 : INVALID_VALUE; }

int cuKernelGetParamInfo(void *kernel, size_t index, size_t *offset, size_t *size) {
    MAY_FAIL;
    *size = index == 0 ? 8 : 4;
    return index < 2 ? 0 : INVALID_VALUE;
}

int cuLaunchKernel(Library *function, int x, int y, int z, int width, int height, int deep, int shared, void *stream, void **parameters) {
    NEEDS_CONTEXT;
    if (shared > ((Library *)alive(function))->dynamic_shared) return INVALID_VALUE;
    int value = *(int *)parameters[1];
    return give(stream, (Work){value == -1 ? GATE : FILL, *(void **)parameters[0], function, value, 1});
}

int cuImportExternalSemaphore(void **semaphore, int *description) { NEEDS_CONTEXT; close(description[2]); *semaphore = new_object(1, current()); return 0; }
int cuDestroyExternalSemaphore(void *semaphore) { return destroy(semaphore); }
int cuGraphCreate(Graph **graph, unsigned flags) { MAY_FAIL; *graph = new_object(sizeof(Graph), 0); return 0; }
int cuGraphDestroy(Graph *graph) { return destroy(graph); }
int cuGraphAddExternalSemaphoresSignalNode(void **node, void *graph) { MAY_FAIL; *node = graph; return 0; }
int cuGraphExecDestroy(Graph *exec) { return destroy(exec); }

int cuGraphInstantiateWithFlags(Graph **exec, Graph *graph) {
    NEEDS_CONTEXT;
    *exec = new_object(sizeof(Graph), current());
    (*exec)->works = ((Graph *)alive(graph))->works;
    return 0;
}

int cuGraphLaunch(Graph *exec, void *stream) {
    NEEDS_CONTEXT;
    int status = 0;
    for (Work *work = exec->works.items; !status && work < exec->works.items + exec->works.len; work++) {
        if (work->kind == FILL && work->source) alive(work->source);
        status = give(stream, *work);
    }
    return status;
}
