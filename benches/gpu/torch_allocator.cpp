// Times PyTorch's caching allocator from C++, and prints `case,nanoseconds` lines for gpu_bench.

#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>
#include <vector>

namespace allocator = c10::cuda::CUDACachingAllocator;

int main() {
    constexpr int rounds = 31, count = 20000;
    const std::pair<const char *, size_t> sizes[] = {{"256 B", 256}, {"1 MiB", 1 << 20}, {"64 MiB", 64 << 20}};
    allocator::init(1);
    for (auto [name, bytes] : sizes) {
        std::vector<double> samples;
        for (int round = 0; round < rounds; round++) {
            auto start = std::chrono::steady_clock::now();
            for (int i = 0; i < count; i++) allocator::raw_delete(allocator::raw_alloc(bytes));
            std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
            samples.push_back(time.count() / count);
        }
        std::sort(samples.begin(), samples.end());
        std::printf("device %s/PyTorch,%f\n", name, samples[rounds / 2]);
    }
}
