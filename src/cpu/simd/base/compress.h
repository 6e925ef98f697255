// Comparisons of float or double vectors that give one bit a lane, and packing by those bits.
#pragma once

#include "cpu/simd/base/vec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

#ifdef __AVX512F__

template <int kPredicate, class V>
INFINIOP_INLINE uint32_t compare_bits(V a, V b) {
    if constexpr (sizeof(LaneOf<V>) == 4)
        return _mm512_cmp_ps_mask(a, b, kPredicate);
    else
        return _mm512_cmp_pd_mask(a, b, kPredicate);
}
template <class V>
INFINIOP_INLINE uint32_t lanes_greater(V a, V b) {
    return compare_bits<_CMP_GT_OQ>(a, b);
}
template <class V>
INFINIOP_INLINE uint32_t lanes_at_least(V a, V b) {
    return compare_bits<_CMP_GE_OQ>(a, b);
}
// Both ends are left out.
template <class V>
INFINIOP_INLINE uint32_t lanes_between(V v, V lower, V upper) {
    if constexpr (sizeof(LaneOf<V>) == 4)
        return _mm512_mask_cmp_ps_mask(lanes_greater(v, lower), v, upper, _CMP_LT_OQ);
    else
        return _mm512_mask_cmp_pd_mask(lanes_greater(v, lower), v, upper, _CMP_LT_OQ);
}
template <class Mask>
INFINIOP_INLINE uint32_t mask_bits(Mask mask) {
    if constexpr (sizeof(mask[0]) == 4)
        return _mm512_movepi32_mask(Native(mask));
    else
        return _mm512_movepi64_mask(Native(mask));
}

#else

template <class Mask>
INFINIOP_INLINE uint32_t mask_bits(Mask mask) {
#ifdef INFINIOP_X86
    if constexpr (sizeof(mask[0]) == 4)
        return INFINIOP_X86(movemask_ps)(Vec<float>(mask));
    else
        return INFINIOP_X86(movemask_pd)(Vec<double>(mask));
#else
    if constexpr (sizeof(mask[0]) == 4)
        return reduce_sum(mask & Mask{1, 2, 4, 8});
    else
        return reduce_sum(mask & Mask{1, 2});
#endif
}
template <class V>
INFINIOP_INLINE uint32_t lanes_greater(V a, V b) {
    return mask_bits(a > b);
}
template <class V>
INFINIOP_INLINE uint32_t lanes_at_least(V a, V b) {
    return mask_bits(a >= b);
}
template <class V>
INFINIOP_INLINE uint32_t lanes_between(V v, V lower, V upper) {
    return mask_bits((v > lower) & (v < upper));
}

#endif

// Lane i is from `set` if bit first + i of `word` is 1, and else from `clear`.
template <class V>
INFINIOP_INLINE V select_by_bits(uint32_t word, int first, V set, V clear) {
    using Bits = Vec<std::make_unsigned_t<LaneOf<MaskOf<V>>>>;
    const Bits words = splat(LaneOf<Bits>(word)), places = lane_indices<Bits>() + unsigned(first);
#if defined(__AVX2__) && !defined(__AVX512F__)
    // A blend looks only at the sign, so one shift stands in for a mask and a comparison.
    return MaskOf<V>(words << (8 * sizeof(LaneOf<V>) - 1 - places)) < 0 ? set : clear;
#else
    return (words & splat(LaneOf<Bits>(1)) << places) == 0 ? clear : set;
#endif
}

// For each set of bits, a nibble for each 32-bit word of the result: the word that it comes from.
template <int kLaneCount>
struct PackOrders {
    constexpr PackOrders() {
        constexpr int kWords = 8 / kLaneCount;
        for (int bits = 0; bits < 1 << kLaneCount; ++bits)
            for (int word = 7; word >= 0; --word)
                if (bits >> word / kWords & 1) nibbles[bits] = nibbles[bits] << 4 | word;
    }
    uint32_t nibbles[1 << kLaneCount] = {};
};

// Appends the chosen lanes at `out` and returns the new end. It may write a whole vector there.
template <class Real>
INFINIOP_INLINE Real *compress(Real *out, Vec<Real> v, uint32_t chosen) {
#if defined(__AVX512F__)
    // Through a register, since the form that stores is microcoded on Zen 4.
    if constexpr (sizeof(Real) == 4)
        store(out, _mm512_maskz_compress_ps(chosen, v));
    else
        store(out, _mm512_maskz_compress_pd(chosen, v));
    return out + __builtin_popcount(chosen);
#elif defined(__AVX2__)
    static constexpr PackOrders<kLanes<Real>> kOrders;
    const auto order = splat(kOrders.nibbles[chosen]) >> Vec<uint32_t>{0, 4, 8, 12, 16, 20, 24, 28};
    store(out, Vec<Real>(_mm256_permutevar8x32_ps(Vec<float>(v), __m256i(order))));
    return out + __builtin_popcountll(chosen);
#else
    for (int lane = 0; lane < kLanes<Real>; ++lane) {
        *out = v[lane];
        out += chosen >> lane & 1;
    }
    return out;
#endif
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
