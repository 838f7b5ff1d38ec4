/* A library that the tests load while they run. */
#include <stdlib.h>
#include <string.h>

void *take(size_t bytes) {
    void *block = malloc(bytes);
    return block ? memset(block, 1, bytes) : NULL;
}

void leak_in_c(size_t blocks, size_t bytes) {
    while (blocks--) {
        void *volatile block = malloc(bytes);
        (void)block;
    }
}

void give_back(void *block) { free(block); }

/* glibc allocates the copy, and this library frees it. */
size_t copy_and_free(const char *text) {
    char *volatile copy = strdup(text);
    size_t length = strlen(copy);
    free(copy);
    return length;
}

static __thread char scratch[1024];

char *thread_scratch(void) { return scratch; }

/* Faults for a sanitizer to find. */
char read_at(size_t offset, int frees_first) {
    char *volatile block = calloc(10, 1);
    if (frees_first) free(block);
    return block[offset];
}

/* Registers a frame, as a JIT does, and unwinds. The unwinder then sorts it. */
void __register_frame(void *);
int _Unwind_Backtrace(int (*)(void *, void *), void *);
static int go_on(void *frame, void *unused) { return 0; }

void unwind_beside_a_jit(void) {
    /* A CIE of version 1 without augmentation, an FDE for 16 bytes at address 16, and the end. */
    static const unsigned frames[] __attribute__((aligned(8))) = {12, 0, 0x78010001, 16, 20, 20, 16, 0, 16, 0, 0};
    __register_frame((void *)frames);
    _Unwind_Backtrace(go_on, NULL);
}
