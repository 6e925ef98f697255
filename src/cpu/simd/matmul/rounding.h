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

// For each lane, the bits of the largest magnitude among a group's values. As integers, magnitudes
// keep their order, and NaN comes after infinity.
INFINIOP_INLINE Ints largest_in_lanes(const float *x) {
    auto largest = Ints(abs(load(x)));
    INFINIOP_UNROLL
    for (int i = kLanes<float>; i < kGroup; i += kLanes<float>)
        largest = max(largest, Ints(abs(load(x + i))));
    return largest;
}

// The largest magnitude among a group's values, or NaN if one of them is not finite.
INFINIOP_INLINE float largest_magnitude(const float *x) {
    const auto magnitude = bit_cast<float>(reduce_max(largest_in_lanes(x)));
    return magnitude < kInfinity<float> ? magnitude : kNan<float>;
}

// What a group's code of 127 is to stand for is the largest lane of this, as largest_in_lanes
// gives.
using RangeFn = Ints (*)(const float *x);

// Those of four groups from `first`, which share the folding, or NaN. From `groups` on they are 0.
template <RangeFn kRange>
INFINIOP_INLINE Vec<float, 4> ranges(const float *x, int first, int groups) {
    const auto of = [=](int i) INFINIOP_INLINE_LAMBDA {
        return first + i < groups ? kRange(x + (first + i) * kGroup) : Ints{};
    };
    const auto fold = [](Ints a, Ints b) {
        return max(alternate_words<0>(a, b), alternate_words<1>(a, b));
    };
    const Ints folded = fold(fold(of(0), of(1)), fold(of(2), of(3)));
    auto largest = piece_of(folded, 0);
    INFINIOP_UNROLL
    for (int i = 1; i < kPieces; ++i)
        largest = max(largest, piece_of(folded, i));
    const auto magnitudes = Vec<float, 4>(largest);
    return magnitudes < kInfinity<float> ? magnitudes : kNan<float>;
}

// The nearest whole numbers to a group's values times `inverse`.
INFINIOP_INLINE void round_group(int8_t *out, const float *x, float inverse) {
    const auto codes = [=](int i) INFINIOP_INLINE_LAMBDA {
        const Floats shifter = splat(0x1.8p23f);
        const Floats shifted = mul_add(load(x + i * kLanes<float>), splat(inverse), shifter);
        return Ints(Vec<uint32_t>(shifted) - Vec<uint32_t>(shifter));
    };
#if defined(__AVX2__) && !defined(__AVX512F__)
    const auto two = [=](int i) {
        return _mm256_packs_epi32(Native(codes(i)), Native(codes(i + 1)));
    };
    const auto words = Ints(_mm256_packs_epi16(two(0), two(2)));
    store(out, Vec<int8_t>(__builtin_shufflevector(words, words, 0, 4, 1, 5, 2, 6, 3, 7)));
#else
    INFINIOP_UNROLL
    for (int i = 0; i < kGroup / kLanes<float>; ++i)
        store_bytes(out + i * kLanes<float>, codes(i));
#endif
}

// Leaves out the sums, and the codes from `groups` on. Beside a scale of NaN, codes mean nothing.
template <RangeFn kRange = largest_in_lanes>
void round_codes(RoundedChunk &out, const float *x, int groups) {
    float inverses[kGroups];
    for (int first = 0; first < kGroups; first += 4) {
        const auto largest = ranges<kRange>(x, first, groups);
        // The inverse of anything smaller might overflow.
        const Vec<float, 4> inverse = largest > 0x1p-120f ? 127 / largest : 0,
                            scale = largest * (1.0f / 127);
        __builtin_memcpy(inverses + first, &inverse, sizeof inverse);
        __builtin_memcpy(out.scale + first, &scale, sizeof scale);
    }
#pragma GCC unroll 1
    for (int group = 0; group < groups; ++group)
        round_group(out.codes + group * kGroup, x + group * kGroup, inverses[group]);
}

// The sums of the first two and of the last two values of each word, in a group or half of one.
struct PairSums {
    template <int kLength>
    INFINIOP_INLINE static PairSums of(const int8_t *values) {
        using Pairs = Vec<int16_t, 8>;
        Pairs sums{};
        INFINIOP_UNROLL
        for (int i = 0; i < kLength; i += kPieceBytes) {
            const auto pairs = load_as<Vec<uint16_t, 8>>(values + i);
#ifdef __AVX2__
            sums += Pairs(_mm_maddubs_epi16(_mm_set1_epi8(1), __m128i(pairs)));
#else
            sums += (Pairs(pairs << 8) >> 8) + (Pairs(pairs) >> 8);
#endif
        }
        const auto words = [&] { return Vec<int32_t, 4>(sums); };
        sums += Pairs(shuffle_pieces<2, 3, 0, 1>(words(), words()));
        sums += Pairs(shuffle_pieces<1, 0, 3, 2>(words(), words()));
        return bit_cast<PairSums>(words()[0]);
    }
    INFINIOP_INLINE int total() const { return first + last; }

    int16_t first, last;
};

// The groups past `groups` are zeros.
inline void round_chunk(RoundedChunk &out, const float *x, int groups) {
    if (groups < kGroups) out = {};
    round_codes(out, x, groups);
    for (int group = 0; group < groups; ++group)
        out.sum[group] =
            out.scale[group] * PairSums::of<kGroup>(out.codes + group * kGroup).total();
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
