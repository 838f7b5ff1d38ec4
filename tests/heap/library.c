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
