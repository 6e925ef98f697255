// Our product, and the two ceilings that it is measured against.
#include "../../vector.h"

#include <infiniop.h>

#include <cstring>

namespace {

using Bits = unsigned __attribute__((vector_size(sizeof(Floats))));

// Enough to hide the latency of every FMA unit, and few enough to stay in registers.
#if defined(__aarch64__)
constexpr size_t kChains = 24;
#else
constexpr size_t kChains = 12;
#endif
constexpr size_t kLine = 64;

template <class Vector>
void keep(Vector value) {
    asm volatile("" : : "m"(value) : "memory");
}

void read_part(const char *data, size_t bytes, size_t streams, size_t ahead) {
    const size_t length = bytes / streams / kLine * kLine;
    Bits all{};
    for (size_t offset = 0; offset < length; offset += kLine)
        for (size_t stream = 0; stream < streams; ++stream) {
            const char *line = data + stream * length + offset;
            if (ahead) __builtin_prefetch(line + ahead);
            for (size_t i = 0; i < kLine; i += sizeof(Bits)) {
                Bits bits;
                std::memcpy(&bits, line + i, sizeof bits);
                all |= bits;
            }
        }
    keep(all);
}

} // namespace

// Each thread reads its part as `streams` interleaved runs, and prefetches `ahead` bytes on.
extern "C" void read_memory(const char *data, size_t bytes, int threads, size_t streams,
                            size_t ahead, size_t passes) {
    const size_t part = bytes / threads / kLine * kLine;
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; ++thread)
        for (size_t pass = 0; pass < passes; ++pass)
            read_part(data + thread * part, part, streams, ahead);
}

// Returns the number of operations, at two for each lane of an FMA.
extern "C" size_t multiply_add(float factor, int threads, size_t steps) {
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; ++thread) {
        const Floats factors = Floats{} + factor;
        Floats sums[kChains];
        for (size_t c = 0; c < kChains; ++c)
            sums[c] = factors + float(c); // Equal chains would be merged.
        for (size_t step = 0; step < steps; ++step)
#pragma GCC unroll 24
            for (Floats &sum : sums)
                sum = sum * factors + factors;
        Floats total{};
        for (Floats sum : sums)
            total += sum;
        keep(total);
    }
    return 2 * kLanes * kChains * steps * threads;
}

// A pass multiplies by each of `copies` weights. Returns the status of the first call that fails.
extern "C" int mul_mat(void *descriptor, void *workspace, size_t workspace_size, void *y,
                       const char *weights, size_t copies, size_t bytes, const void *x,
                       size_t passes) {
    for (size_t pass = 0; pass < passes; ++pass)
        for (size_t copy = 0; copy < copies; ++copy)
            if (int status =
                    infiniopMulMat(static_cast<InfiniopDescriptor *>(descriptor), workspace,
                                   workspace_size, y, weights + copy * bytes, x, nullptr))
                return status;
    return 0;
}

// A pass makes `calls` calls, each with the next `slots` ids and the next of the weights' copies.
extern "C" int mul_mat_id(void *descriptor, void *workspace, size_t workspace_size, void *y,
                          const char *weights, size_t copies, size_t bytes, const void *x,
                          const int32_t *ids, size_t calls, size_t slots, size_t passes) {
    for (size_t pass = 0; pass < passes; ++pass)
        for (size_t call = 0; call < calls; ++call)
            if (int status = infiniopMulMatId(
                    static_cast<InfiniopDescriptor *>(descriptor), workspace, workspace_size, y,
                    weights + call % copies * bytes, x, ids + call * slots, nullptr))
                return status;
    return 0;
}
