// Activations rounded to 8 bits, a chunk at a time.
#pragma once

#include "cpu/simd/base/math.h"
#include "cpu/simd/matmul/codes.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

struct alignas(32) RoundedChunk {
    int8_t codes[kChunk];
    float scale[kGroups];
    float sum[kGroups]; // of the group's rounded values, for the weights' offsets
};

// The largest magnitude among a group's values, or NaN if one of them is not finite.
INFINIOP_INLINE float largest_magnitude(const float *x) {
    // As integers, magnitudes keep their order, and NaN comes after infinity.
    Vec<int32_t> largest{};
    INFINIOP_UNROLL
    for (int i = 0; i < kGroup; i += kLanes<float>)
        largest = max(largest, Vec<int32_t>(abs(load(x + i))));
    const auto magnitude = bit_cast<float>(reduce_max(largest));
    return magnitude < kInfinity<float> ? magnitude : kNan<float>;
}

// The groups past `groups` are zeros.
inline void round_chunk(RoundedChunk &out, const float *x, int groups) {
    if (groups < kGroups) out = {};
    for (int group = 0; group < groups; ++group, x += kGroup) {
        const float largest = largest_magnitude(x);
        const bool usable = largest > 0x1p-120f; // or else its inverse might overflow
        const Floats inverse = splat(usable ? 127 / largest : 0), shifter = splat(0x1.8p23f);
        Vec<uint32_t> total{}; // unsigned, since a rewritten x can give codes of any size
        INFINIOP_UNROLL
        for (int i = 0; i < kGroup; i += kLanes<float>) {
            const Floats shifted = mul_add(usable ? load(x + i) : Floats{}, inverse, shifter);
            const auto codes = Vec<uint32_t>(shifted) - Vec<uint32_t>(shifter);
            store_bytes(out.codes + group * kGroup + i, Vec<int32_t>(codes));
            total += codes;
        }
        out.scale[group] = largest * (1.0f / 127);
        out.sum[group] = out.scale[group] * int32_t(reduce_sum(total));
    }
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
