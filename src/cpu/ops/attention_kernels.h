// The vector loops of softmax, rotary embedding and attention, for each instruction set.
#pragma once

#include "cpu/ops/copy_kernels.h"

namespace infiniop::cpu {

using SoftmaxFn = void (*)(void *out, const void *x, int64_t count);

// The greatest of some scores, and the sum of e^(scale * (score - greatest)).
struct Mass {
    float top, sum;
};

// Attention takes this many rows of queries at a time, each in a lane.
constexpr int kQueryBand = 64;

// Flash attention's online softmax, for a band and the keys so far.
struct alignas(64) RunningSoftmax {
    float top[kQueryBand], sum[kQueryBand];
    float rescale[kQueryBand];    // what the last block of keys left of the earlier weights
    uint32_t seen[4][kQueryBand]; // for each row, a bit for each of a block's keys that it sees
};

// Scores and outputs are laid out as a GemmKernel's sums, and weights as its panels.
struct SoftmaxKernels {
    SoftmaxFn (*softmax)(infiniDtype_t dtype);
    SoftmaxFn (*log_softmax)(infiniDtype_t dtype);
    // Turns scores into the terms of their mass.
    Mass (*weigh_row)(float *scores, int64_t count, float scale);
    void (*weigh_band)(RunningSoftmax &running, float *weights, const float *scores, int keys,
                       int panels, float scale);
    // out = out * rescale + block
    void (*add_block)(float *out, const float *block, const RunningSoftmax &running, int64_t strips,
                      int panels);
};
INFINIOP_PER_ISA(SoftmaxKernels, softmax_kernels)

// The keys that one query sees: `count` of those in [begin, end).
struct Sight {
    int64_t begin, end, count;
    // The rest is for a row of a mask.
    bool biased;          // whether it holds anything but 0 and -inf
    const uint64_t *bits; // one for each key, set unless the key is hidden
    std::byte *terms;     // the row itself
};
// Leaves the two pointers to the caller.
using ScanMaskFn = Sight (*)(uint64_t *bits, const void *row, int64_t keys);

// A segment of keys is long enough that merging costs little, and short enough to share out a few
// hundred keys.
constexpr int kSegment = 128;
// The floats from one query's scores to the next, with room for a tile that overruns the keys.
constexpr int kScoresStep = kSegment + 16;

// Keys or values of some heads. A list of rows serves any layout of the cache, and leaves out the
// hidden keys.
struct CacheRows {
    // This many rows meet all the heads and queries before the next rows meet any.
    static constexpr int kGroup = 24;

    const std::byte *rows[kSegment + 3]; // of the first head; the last is repeated, to fill a tile
    int count;
    int64_t heads, head_step, width; // the step is in bytes
};

// Prefetches some runs of memory in order, at the pace at which a kernel uses them up. Memory
// delivers lines much faster in that order than head by head.
struct Readahead {
    struct Run {
        uintptr_t begin, end;
    };
    // `bytes` is at most a cache line. The last run repeats.
    [[gnu::always_inline]] void advance(int bytes) {
        __builtin_prefetch(reinterpret_cast<const void *>(left.begin), 0, 2);
        left.begin += bytes;
        if (__builtin_expect(left.begin >= left.end, 0)) left = *(run += run != last);
    }

    Run left; // of *run
    const Run *run, *last;
};

// Each head has `rows` queries. Those, the scores, the weights and the sums are [head][row][...].
using ScoreKeysFn = void (*)(float *scores, const CacheRows &keys, const float *queries,
                             int64_t rows, Readahead &ahead);
using MixValuesFn = void (*)(float *sums, int64_t sums_step, const CacheRows &values,
                             const float *weights, int64_t rows, Readahead &ahead);

struct AttentionKernels {
    struct ForType {
        ScanMaskFn scan_mask;
        ScoreKeysFn score_keys;
        MixValuesFn mix_values;
    };
    ForType (*for_type)(infiniDtype_t dtype);
    // scores = soft_cap * tanh(scale * scores / soft_cap) + bias. A cap of 0 or a NULL bias is
    // none.
    void (*adjust_scores)(float *scores, const float *bias, int64_t count, float scale,
                          float soft_cap);
};
INFINIOP_PER_ISA(AttentionKernels, attention_kernels)

// Rotates the `pairs` of each of `heads` rows, which lie a step apart.
using RopeFn = void (*)(StridedPointer y, StridedPointer x, int64_t heads, const void *sin,
                        const void *cos, int64_t pairs);

struct RopeKernels {
    // The tables have the type `dtype`, or else the one that it is computed in.
    RopeFn (*rope)(infiniDtype_t dtype, infiniDtype_t tables, bool adjacent);
};
INFINIOP_PER_ISA(RopeKernels, rope_kernels)

} // namespace infiniop::cpu
