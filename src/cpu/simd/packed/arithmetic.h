// How a vector of codes, four in each lane, meets four rounded values of x. All are exact.
//
//   Sum, kSteps      what the products are added up in, and how many words it can take
//   kSigns           whether x is given as magnitudes and signs
//   kFreeStart       whether a Sum starts from any value as cheaply as from 0
//   range(x)         a RangeFn, for rounding
//   start(values, bias)  a word that, as each lane's first Sum, cancels the bias of the codes
//   products(codes, x, signs), add(sum, products), total(sum)
//   kFreeMultiple    whether there is also total(sum, multiple), which costs no more
//
// Products and sums are two steps because Zen 3 is 8% faster if several products come in a row.
#pragma once

#include "cpu/simd/matmul/rounding.h"
#include "cpu/simd/packed/formats.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

struct WideSums {
    using Sum = Ints;
    static constexpr int kSteps = kGroupWords;
    static constexpr bool kSigns = false, kFreeStart = true, kFreeMultiple = false;
    INFINIOP_INLINE static Ints range(const float *x) { return largest_in_lanes(x); }
    template <int kLength>
    INFINIOP_INLINE static int32_t start(const int8_t *values, int bias) {
        return -bias * PairSums::of<kLength>(values).total();
    }
    INFINIOP_INLINE static Sum add(Sum sum, Sum products) { return in_register(sum + products); }
    INFINIOP_INLINE static Ints total(Sum sum) { return sum; }
};

// For what has no instruction that multiplies bytes.
struct Widening : WideSums {
    INFINIOP_INLINE static Ints products(Bytes codes, Bytes x, Bytes) {
        using Pairs = Vec<uint16_t>;
        const auto even = [](Bytes v) { return Words(Pairs(v) << 8) >> 8; };
        const Words low = kByteBias ? Words(codes) & 255 : even(codes),
                    high = kByteBias ? Words(Pairs(codes) >> 8) : Words(codes) >> 8;
        return pair_products(low, even(x)) + pair_products(high, Words(x) >> 8);
    }
};

#if defined(__AVX2__) || defined(__aarch64__)
// VNNI, AVX-VNNI and Arm's dot product do it all in one instruction.
struct DotProduct : WideSums {
    struct Factors {
        Bytes codes, x;
    };
    INFINIOP_INLINE static Factors products(Bytes codes, Bytes x, Bytes) { return {codes, x}; }
    INFINIOP_INLINE static Ints add(Ints sum, Factors factors) {
        return dot_product(sum, factors.codes, factors.x);
    }
};
#endif

#ifdef __AVX2__
// Small codes, in sums of 16 bits: two operations for a word. The sums may wrap on the way, since
// what they come to, once the start has cancelled the bias, fits.
template <int kWords>
struct NarrowSums {
    using Sum = Vec<uint16_t>;
    static constexpr int kSteps = kWords;
    static constexpr bool kSigns = false, kFreeStart = false, kFreeMultiple = true;
    INFINIOP_INLINE static Ints range(const float *x) { return largest_in_lanes(x); }
    template <int kLength>
    INFINIOP_INLINE static int32_t start(const int8_t *values, int bias) {
        const PairSums sums = PairSums::of<kLength>(values);
        return int32_t(uint16_t(-bias * sums.first) | uint32_t(-bias * sums.last) << 16);
    }
    INFINIOP_INLINE static Sum products(Bytes codes, Bytes x, Bytes) {
        return in_register(Sum(pair_products(codes, x)));
    }
    INFINIOP_INLINE static Sum add(Sum sum, Sum products) { return in_register(sum + products); }
    // A multiple is in both halves of its lane.
    INFINIOP_INLINE static Ints total(Sum sum, Words multiple = splat<int16_t>(1)) {
        return pair_products(Words(sum), multiple);
    }
};

// Codes of 8 bits at nearly the same rate, for INFINIOP_ACTIVATIONS_Q8_FAST. x is scaled down until
// two neighbours add up to 128 at most, so that their products do not saturate, and the magnitudes
// of a Sum's eight values to 255, so that it fits. Rounding adds up to 1 and 4 to those.
struct WithHeadroom : NarrowSums<4> {
    INFINIOP_INLINE static Ints range(const float *x) {
        const auto with_neighbours = [](Floats v) { return v + shuffle_pieces<1, 0, 3, 2>(v, v); };
        Ints range = largest_in_lanes(x);
        INFINIOP_UNROLL
        for (int run = 0; run < kGroup; run += 4 * kSteps) {
            Floats magnitudes{};
            INFINIOP_UNROLL
            for (int i = run; i < run + 4 * kSteps; i += kLanes<float>) {
                range = max(range, Ints(abs(with_neighbours(load(x + i)))));
                magnitudes = i == run ? abs(load(x + i)) : magnitudes + abs(load(x + i));
            }
            const auto of_words = sum_pieces(with_neighbours(magnitudes)) * (127.0f / 251);
            range = max(range, load_pieces<Ints>([&](int) { return &of_words; }));
        }
        return range;
    }
};

// Codes of 8 bits: four operations for a word. The instruction takes one unsigned factor, which is
// |x|. Where x is negative the code is complemented, which any pipe can do, unlike negating it.
// That gives w x - |x|, and the start makes up the difference.
struct Complementing : WideSums {
    static constexpr bool kSigns = true, kFreeStart = false;

    // A group's magnitudes, and then what turns a biased code into a signed one or its complement.
    INFINIOP_INLINE static void split(int8_t *out, const int8_t *values) {
        // Unsigned, since a group that is not finite may have a value of -128.
        using Unsigned = Vec<uint8_t, kGroup>;
        const auto all = load_as<Unsigned>(values);
        const auto negative = load_as<Vec<int8_t, kGroup>>(values) < 0;
        const Unsigned both[] = {negative ? -all : all, Unsigned(negative) ^ 128};
        __builtin_memcpy(out, both, sizeof both);
    }
    template <int kLength>
    INFINIOP_INLINE static int32_t start(const int8_t *values, int) {
        int8_t negative[kLength];
        for (int i = 0; i < kLength; ++i)
            negative[i] = min<int8_t>(values[i], 0);
        return -PairSums::of<kLength>(negative).total();
    }
    INFINIOP_INLINE static Ints products(Bytes codes, Bytes magnitudes, Bytes signs) {
        const Words pairs = pair_products(magnitudes, codes ^ signs);
        return in_register(pair_products(pairs, splat<int16_t>(1)));
    }
};

// How many words of codes 16 bits can take, of 4 or 8.
template <class Format>
constexpr int kNarrowSteps =
    2 * 127 * kGroupWords * (Format::kBias ? Format::kBias : Format::kLargest) < 32768 ? 8 : 4;

// The best without a dot product.
template <class Format>
using BaseArithmetic =
    std::conditional_t<(Format::kLargest < 128), NarrowSums<kNarrowSteps<Format>>, Complementing>;
template <class Format>
using FastArithmetic =
    std::conditional_t<(Format::kLargest < 128), BaseArithmetic<Format>, WithHeadroom>;
#else
template <class Format>
using BaseArithmetic = Widening;
template <class Format>
using FastArithmetic = Widening;
#endif

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
