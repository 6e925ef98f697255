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
    float rescale[kQueryBand];   // what the last block of keys left of the earlier weights
    int32_t visible[kQueryBand]; // how many of a block's keys each row may see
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

// Rotates the `pairs` of each of `heads` rows, which lie a step apart.
using RopeFn = void (*)(StridedPointer y, StridedPointer x, int64_t heads, const void *sin,
                        const void *cos, int64_t pairs);

struct RopeKernels {
    RopeFn (*rope)(infiniDtype_t dtype, bool adjacent);
};
INFINIOP_PER_ISA(RopeKernels, rope_kernels)

} // namespace infiniop::cpu
