// Our samplers, and the read that they are measured in. Rows are the outer loop, to stay in cache.
#include "../../vector.h"

#include <infiniop.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace {

// Two maxima a cycle at a latency of up to four: eight chains leave the loads as the only limit.
constexpr size_t kChains = 8;

Floats larger(Floats a, Floats b) { return a > b ? a : b; }

Floats load(const float *from) {
    Floats vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
}

// Needs width >= kLanes. The last vector overlaps the one before, which a maximum doesn't mind.
float maximum(const float *row, size_t width) {
    Floats best[kChains];
    std::fill_n(best, kChains, load(row + width - kLanes));
    size_t i = 0;
    for (; i + kChains * kLanes <= width; i += kChains * kLanes)
        for (size_t c = 0; c < kChains; ++c)
            best[c] = larger(best[c], load(row + i + c * kLanes));
    Floats all = best[0];
    for (size_t c = 1; c < kChains; ++c)
        all = larger(all, best[c]);
    for (; i + kLanes <= width; i += kLanes)
        all = larger(all, load(row + i));
    float result = -INFINITY;
    for (size_t lane = 0; lane < kLanes; ++lane)
        result = std::max(result, +all[lane]);
    return result;
}

} // namespace

extern "C" float read_rows(const float *rows, size_t count, size_t width, size_t passes) {
    float result = 0;
    for (size_t row = 0; row < count; ++row)
        for (size_t pass = 0; pass < passes; ++pass) {
            result = maximum(rows + row * width, width);
            asm volatile("" : : "g"(result) : "memory"); // Every pass must really happen.
        }
    return result;
}

// The loops below return the status of the first call that fails.

extern "C" int sample_rows(void *descriptor, void *workspace, size_t workspace_size,
                           const char *rows, size_t count, size_t row_bytes, const float *draws,
                           size_t draw_count, float topp, int topk, float temperature,
                           size_t passes) {
    int64_t token;
    for (size_t row = 0; row < count; ++row)
        for (size_t pass = 0; pass < passes; ++pass)
            for (size_t draw = 0; draw < draw_count; ++draw)
                if (int status = infiniopRandomSample(static_cast<InfiniopDescriptor *>(descriptor),
                                                      workspace, workspace_size, &token,
                                                      rows + row * row_bytes, draws[draw], topp,
                                                      topk, temperature, nullptr))
                    return status;
    return 0;
}

extern "C" int sample_batch(void *descriptor, void *workspace, size_t workspace_size, void *tokens,
                            const void *rows, const float *draws, const float *topp,
                            const int *topk, const float *temperature, int count, size_t passes) {
    for (size_t pass = 0; pass < passes; ++pass)
        if (int status = infiniopRandomSampleBatch(static_cast<InfiniopDescriptor *>(descriptor),
                                                   workspace, workspace_size, tokens, rows, draws,
                                                   topp, topk, temperature, count, nullptr))
            return status;
    return 0;
}

// Call i takes `rows` requests from params[i * rows] on, and the logits at i * stride bytes.
extern "C" int sample_calls(void *descriptor, void *workspace, size_t workspace_size, void *tokens,
                            void *logprobs, void *top_tokens, void *top_logprobs,
                            const char *logits, size_t stride, const void *params, size_t rows,
                            size_t calls, size_t passes) {
    const auto *requests = static_cast<const infiniopSampleParams_t *>(params);
    for (size_t pass = 0; pass < passes; ++pass)
        for (size_t call = 0; call < calls; ++call)
            if (int status = infiniopSample(static_cast<InfiniopDescriptor *>(descriptor),
                                            workspace, workspace_size, tokens, logprobs, top_tokens,
                                            top_logprobs, nullptr, nullptr, logits + call * stride,
                                            requests + call * rows, rows, nullptr))
                return status;
    return 0;
}
