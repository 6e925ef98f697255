// Our operators, and the copy that they are measured in.
#include <malloc.h>
#include <omp.h>

#include <climits>
#include <cstdint>
#include <cstring>

namespace {

template <class... Tensors>
int repeat(uintptr_t function, void *descriptor, void *workspace, size_t size, size_t passes,
           Tensors... tensors) {
    const auto run =
        reinterpret_cast<int (*)(void *, void *, size_t, Tensors..., void *)>(function);
    for (size_t pass = 0; pass < passes; ++pass)
        if (int status = run(descriptor, workspace, size, tensors..., nullptr)) return status;
    return 0;
}

} // namespace

// Calls an operator's run function on one to three tensors. Returns the first status that fails.
extern "C" int run_operator(uintptr_t function, void *descriptor, void *workspace, size_t size,
                            void **data, int count, size_t passes) {
    if (count == 1) return repeat(function, descriptor, workspace, size, passes, data[0]);
    if (count == 2) return repeat(function, descriptor, workspace, size, passes, data[0], data[1]);
    return repeat(function, descriptor, workspace, size, passes, data[0], data[1], data[2]);
}

// `launch` is infinirtGraphLuanch.
extern "C" int run_graph(uintptr_t launch, void *graph, size_t passes) {
    for (size_t pass = 0; pass < passes; ++pass)
        if (int status = reinterpret_cast<int (*)(void *, void *)>(launch)(graph, nullptr))
            return status;
    return 0;
}

// Each thread copies its own part. As with an operator, a pass ends before the next begins.
extern "C" void copy(void *to, const void *from, size_t bytes, int threads, size_t passes) {
    const size_t part = bytes / threads;
#pragma omp parallel num_threads(threads)
    for (size_t pass = 0, at = omp_get_thread_num() * part; pass < passes; ++pass) {
        std::memcpy(static_cast<char *>(to) + at, static_cast<const char *>(from) + at, part);
        asm volatile("" : : : "memory"); // Every pass must really happen.
        if (threads > 1) {
#pragma omp barrier
        }
    }
}

// Spares the peers that allocate their results a page fault for every 4 KiB of every call.
extern "C" void keep_freed_memory() {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
}
