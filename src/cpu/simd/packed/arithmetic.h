// How a vector of codes, four in each lane, meets four rounded values of x. All are exact.
//
//   Sum, kSteps      what the products are added up in, and how many words it can take
//   kSigns           whether x is given as magnitudes and signs
//   kFreeStart       whether a Sum starts from any value as cheaply as from 0
//   start(values)    a word that, as each lane's first Sum, cancels the bias of the codes
//   add(sum, codes, x, signs), total(sum)
#pragma once

#include "cpu/simd/packed/formats.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

// The sums of the first two and of the last two values of each word, for one scale's part of a
// group.
struct PairSums {
    template <int kLength>
    INFINIOP_INLINE static PairSums of(const int8_t *values) {
        using Pairs = Vec<int16_t, 8>;
        Pairs sums{};
        INFINIOP_UNROLL
        for (int i = 0; i < kLength; i += kPieceBytes) {
            const auto pairs = load_as<Vec<uint16_t, 8>>(values + i);
            sums += (Pairs(pairs << 8) >> 8) + (Pairs(pairs) >> 8);
        }
        sums += shuffle_pieces<4, 5, 6, 7, 0, 1, 2, 3>(sums, sums);
        sums += shuffle_pieces<2, 3, 0, 1, 6, 7, 4, 5>(sums, sums);
        return {sums[0], sums[1]};
    }
    INFINIOP_INLINE int total() const { return first + last; }

    int first, last;
};

template <class Format>
struct WideSums {
    using Sum = Ints;
    static constexpr int kSteps = kGroupWords;
    static constexpr bool kSigns = false, kFreeStart = true;
    template <int kLength>
    INFINIOP_INLINE static int32_t start(const int8_t *values) {
        return -Format::kBias * PairSums::of<kLength>(values).total();
    }
    INFINIOP_INLINE static Ints total(Sum sum) { return sum; }
};

// For what has no instruction that multiplies bytes.
template <class Format>
struct Widening : WideSums<Format> {
    INFINIOP_INLINE static Ints add(Ints sum, Bytes codes, Bytes x, Bytes) {
        using Pairs = Vec<uint16_t>;
        const auto even = [](Bytes v) { return Words(Pairs(v) << 8) >> 8; };
        const Words low = kByteBias ? Words(codes) & 255 : even(codes),
                    high = kByteBias ? Words(Pairs(codes) >> 8) : Words(codes) >> 8;
        return in_register(sum + pair_products(low, even(x)) + pair_products(high, Words(x) >> 8));
    }
};

#if defined(__AVX2__) || defined(__aarch64__)
// VNNI, AVX-VNNI and Arm's dot product do it all in one instruction. It is spelt in assembly
// because the rest of this file has to run on processors without it.
template <class Format>
struct DotProduct : WideSums<Format> {
    INFINIOP_INLINE static Ints add(Ints sum, Bytes codes, Bytes x, Bytes) {
#if defined(__AVX512F__)
        asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(x));
#elif defined(__AVX2__)
        asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(x));
#elif defined(__ARM_FEATURE_DOTPROD)
        asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(codes), "w"(x));
#else
        asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
            : "+w"(sum)
            : "w"(codes), "w"(x));
#endif
        return sum;
    }
};
#endif

#ifdef __AVX2__
// Small codes, in sums of 16 bits: two operations for a word. The sums may wrap on the way, since
// what they come to, once the start has cancelled the bias, fits.
template <class Format>
struct NarrowSums {
    using Sum = Vec<uint16_t>;
    static constexpr int kFit =
        32767 / (2 * 127 * (Format::kBias ? Format::kBias : Format::kLargest));
    static constexpr int kSteps = kFit >= kGroupWords ? kGroupWords : kGroupWords / 2;
    static_assert(kSteps <= kFit && (Format::kBias == 0 || kSteps * Format::kParts >= kGroupWords));
    static constexpr bool kSigns = false, kFreeStart = false;

    template <int kLength>
    INFINIOP_INLINE static int32_t start(const int8_t *values) {
        const PairSums sums = PairSums::of<kLength>(values);
        return int32_t(uint16_t(-Format::kBias * sums.first) | uint32_t(-Format::kBias * sums.last)
                                                                   << 16);
    }
    INFINIOP_INLINE static Sum add(Sum sum, Bytes codes, Bytes x, Bytes) {
        return in_register(sum + Sum(pair_products(codes, x)));
    }
    INFINIOP_INLINE static Ints total(Sum sum) {
        return pair_products(Words(sum), splat<int16_t>(1));
    }
};

// Codes of 8 bits: four operations for a word. The instruction takes one unsigned factor, which is
// |x|. Where x is negative the code is complemented, which any pipe can do, unlike negating it.
// That gives w x - |x|, and the start makes up the difference.
template <class Format>
struct Complementing : WideSums<Format> {
    static constexpr bool kSigns = true, kFreeStart = false;

    // A group's magnitudes, and then what turns a biased code into a signed one or its complement.
    INFINIOP_INLINE static void split(int8_t *out, const int8_t *values) {
        const auto all = load_as<Vec<int8_t, kGroup>>(values);
        const Vec<int8_t, kGroup> both[] = {all < 0 ? -all : all, (all < 0) ^ int8_t(-128)};
        __builtin_memcpy(out, both, sizeof both);
    }
    template <int kLength>
    INFINIOP_INLINE static int32_t start(const int8_t *values) {
        int8_t negative[kLength];
        for (int i = 0; i < kLength; ++i)
            negative[i] = min<int8_t>(values[i], 0);
        return -PairSums::of<kLength>(negative).total();
    }
    INFINIOP_INLINE static Ints add(Ints sum, Bytes codes, Bytes magnitudes, Bytes signs) {
        const Words pairs = pair_products(magnitudes, codes ^ signs);
        return in_register(sum + pair_products(pairs, splat<int16_t>(1)));
    }
};

// The best without a dot product.
template <class Format>
using BaseArithmetic =
    std::conditional_t<(Format::kLargest < 128), NarrowSums<Format>, Complementing<Format>>;
#else
template <class Format>
using BaseArithmetic = Widening<Format>;
#endif

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
