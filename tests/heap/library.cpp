// Every form of `new` and `delete`, as a library that the tests load or preload.
#include <cstring>
#include <new>

namespace {

constexpr std::align_val_t WIDE{64};

struct alignas(64) Wide {
    char bytes[128];
};

// As BoringSSL does, it frees by size where jemalloc is present.
extern "C" __attribute__((weak)) void sdallocx(void *, size_t, int);
extern "C" __attribute__((weak)) size_t xallocx(void *, size_t, size_t, int);
extern "C" __attribute__((weak)) void *rallocx(void *, size_t, int);
extern "C" void *malloc(size_t);
extern "C" void free(void *);

// This runs before `main` if the library is preloaded.
Wide *const early = [] {
    for (int count = 0; count < 1000; count++) {
        Wide *volatile passing = new Wide;
        delete passing;
    }
    return new Wide;
}();

}  // namespace

// The forms go in threes: one `new` with a plain, a sized and a nothrow `delete`.
extern "C" void *make(size_t form, size_t bytes) {
    switch (form / 3) {
    case 0: return operator new(bytes);
    case 1: return operator new[](bytes);
    case 2: return operator new(bytes, std::nothrow);
    case 3: return operator new[](bytes, std::nothrow);
    case 4: return operator new(bytes, WIDE);
    case 5: return operator new[](bytes, WIDE);
    case 6: return operator new(bytes, WIDE, std::nothrow);
    case 7: return operator new[](bytes, WIDE, std::nothrow);
    default:
        // As folly does, it tries to grow in place before it moves.
        if (!xallocx) return malloc(bytes);
        void *half = malloc(bytes / 2);
        return xallocx(half, bytes, 0, 0) >= bytes ? half : rallocx(half, bytes, 0);
    }
}

extern "C" void unmake(size_t form, void *block, size_t bytes) {
    if (form >= 24) return sdallocx ? sdallocx(block, bytes, 0) : free(block);
    switch (form / 12 * 6 + form % 6) {
    case 0: return operator delete(block);
    case 1: return operator delete(block, bytes);
    case 2: return operator delete(block, std::nothrow);
    case 3: return operator delete[](block);
    case 4: return operator delete[](block, bytes);
    case 5: return operator delete[](block, std::nothrow);
    case 6: return operator delete(block, WIDE);
    case 7: return operator delete(block, bytes, WIDE);
    case 8: return operator delete(block, WIDE, std::nothrow);
    case 9: return operator delete[](block, WIDE);
    case 10: return operator delete[](block, bytes, WIDE);
    default: return operator delete[](block, WIDE, std::nothrow);
    }
}

extern "C" bool throws_bad_alloc(size_t bytes) {
    try {
        char *volatile block = new char[bytes];
        delete[] block;
        return false;
    } catch (const std::bad_alloc &) {
        return true;
    }
}

extern "C" void delete_early() { delete early; }
