// The innermost step of the packed product: a group of 32 values, for a strip of weights against a
// few rows of x.
#pragma once

#include "cpu/simd/packed/arithmetic.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed {

// A strip has at least two vectors of rows, which share each broadcast of x.
constexpr int kStripTiles = kTileVectors == 1 ? 2 : 1, kVectors = kStripTiles * kTileVectors;

// How the bias of the codes comes off: there is none, or each Sum starts from it, or it is taken
// off for nothing while they are scaled.
enum class Bias { kNone, kFirst, kLast };

// Formats that differ only in how they are unpacked share one.
template <class Arithmetic, int kParts, bool kHasMinimum, Bias kBias>
class GroupKernel {
    static constexpr int kRun =
        Arithmetic::kSteps < kGroupWords / kParts ? Arithmetic::kSteps : kGroupWords / kParts;
    // Whether the parts are added up as integers, each times its multiple, and then scaled as one.
    static constexpr bool kJoinsParts = Arithmetic::kFreeMultiple && kParts > 1 && !kHasMinimum;
    static constexpr int kScaled = kJoinsParts ? 1 : kParts, kScaledWords = kGroupWords / kScaled;
    static constexpr bool kStarts = kBias == Bias::kFirst, kBiasLast = kBias == Bias::kLast;
    static constexpr bool kHasSums = kBiasLast || kHasMinimum;

public:
    struct Scales {
        INFINIOP_INLINE void set(int part, int v, Floats new_scale, Floats new_minimum) {
            scale[part][v] = new_scale;
            if constexpr (kHasMinimum) minimum[part][v] = new_minimum;
        }
        INFINIOP_INLINE void set(int part, int v, Floats factor, Ints whole) {
            if constexpr (kJoinsParts) {
                scale[0][v] = factor;
                multiple[part][v] =
                    shuffle_pieces<0, 0, 2, 2, 4, 4, 6, 6>(Words(whole), Words(whole));
            } else {
                scale[part][v] = factor * __builtin_convertvector(whole, Floats);
            }
        }

        Floats scale[kScaled][kVectors], minimum[kHasMinimum ? kParts : 0][kVectors];
        Words multiple[kJoinsParts ? kParts : 0][kVectors];
    };

    // A group of x.
    struct Group {
        int8_t values[Arithmetic::kSigns ? 2 * kGroup : kGroup]; // or magnitudes, and then signs
        float scale;
        int32_t starts[kStarts ? kGroupWords / kRun : 0];
        // Of each part's rounded values, times -bias if kBiasLast.
        float sums[kHasSums ? kParts : 0];
    };

    [[gnu::noinline]] static void round(std::byte *out, const float *x, int64_t depth, int bias) {
        auto *group = reinterpret_cast<Group *>(out);
        for (int64_t first = 0; first < depth; first += kChunk) {
            const int count = int(min<int64_t>((depth - first) / kGroup, kGroups));
            RoundedChunk chunk;
            round_codes<Arithmetic::range>(chunk, x + first, count);
#pragma GCC unroll 1
            for (int i = 0; i < count; ++i)
                arrange(*group++, chunk.codes + i * kGroup, chunk.scale[i], bias);
        }
    }

    // The weights are codes(word, vector).
    template <int kCount, class Codes>
    INFINIOP_INLINE static void add(Floats (&sums)[kCount][kVectors],
                                    const Group *const (&x)[kCount], const Scales &scales,
                                    Codes codes) {
        INFINIOP_UNROLL
        for (int part = 0; part < kScaled; ++part) {
            Ints totals[kCount][kVectors] = {};
            INFINIOP_UNROLL
            for (int word = 0; word < kScaledWords; word += kRun)
                add_run(totals, x, part * kScaledWords + word, scales, codes);
            INFINIOP_UNROLL
            for (int i = 0; i < kCount; ++i) {
                // Sixteen registers cannot hold the sums too. Unless it is made to update them in
                // memory, the compiler copies them from one place there to another.
                constexpr bool kInMemory = kCount * kVectors > 4 && kVectorBytes == 32;
                if constexpr (kInMemory) spill(sums);
                add_scaled(sums[i], totals[i], *x[i], scales, part);
                if constexpr (kInMemory) spill(sums);
            }
        }
    }

private:
    INFINIOP_INLINE static void arrange(Group &group, const int8_t *values, float scale, int bias) {
        constexpr int kLength = kGroup / kParts;
        if constexpr (Arithmetic::kSigns)
            Arithmetic::split(group.values, values);
        else
            __builtin_memcpy(group.values, values, kGroup);
        group.scale = scale;
        if constexpr (kStarts)
            for (int i = 0; i < kGroupWords / kRun; ++i)
                group.starts[i] = Arithmetic::template start<4 * kRun>(values + 4 * kRun * i, bias);
        if constexpr (kHasSums)
            for (int i = 0; i < kParts; ++i)
                group.sums[i] = scale * float(PairSums::of<kLength>(values + i * kLength).total() *
                                              (kBiasLast ? -bias : 1));
    }

    // As many words, from `first`, as one Sum can take.
    template <int kCount, class Codes>
    INFINIOP_INLINE static void add_run(Ints (&totals)[kCount][kVectors],
                                        const Group *const (&x)[kCount], int first,
                                        const Scales &scales, Codes codes_of) {
        using Sum = typename Arithmetic::Sum;
        const auto broadcast = [](const void *word) { return splat(load_as<int32_t>(word)); };
        Sum sums[kCount][kVectors];
        INFINIOP_UNROLL
        for (int word = first; word < first + kRun; ++word) {
            Bytes codes[kVectors];
            INFINIOP_UNROLL
            for (int v = 0; v < kVectors; ++v)
                codes[v] = in_register(codes_of(word, v));
            INFINIOP_UNROLL
            for (int i = 0; i < kCount; ++i) {
                const int8_t *values = x[i]->values + 4 * word;
                const auto four = Bytes(broadcast(values)),
                           signs = Bytes(broadcast(values + Arithmetic::kSigns * kGroup));
                Sum start{};
                if constexpr (kStarts) start = Sum(broadcast(x[i]->starts + first / kRun));
                decltype(Arithmetic::products(four, four, four)) terms[kVectors];
                INFINIOP_UNROLL
                for (int v = 0; v < kVectors; ++v)
                    terms[v] = Arithmetic::products(codes[v], four, signs);
                INFINIOP_UNROLL
                for (int v = 0; v < kVectors; ++v)
                    sums[i][v] = Arithmetic::add(word == first ? start : sums[i][v], terms[v]);
            }
        }
        over_tile<kCount, kVectors>([&](int i, int v) INFINIOP_INLINE_LAMBDA {
            if constexpr (kJoinsParts)
                totals[i][v] += Arithmetic::total(sums[i][v], scales.multiple[first / kRun][v]);
            else
                totals[i][v] += Arithmetic::total(sums[i][v]);
        });
    }

    INFINIOP_INLINE static void add_scaled(Floats *sums, const Ints *totals, const Group &x,
                                           const Scales &scales, int part) {
        const Floats step = splat(x.scale);
        Floats sum_of_x{};
        if constexpr (kHasSums) sum_of_x = splat(x.sums[part]);
        INFINIOP_UNROLL
        for (int v = 0; v < kVectors; ++v) {
            const Floats total = __builtin_convertvector(totals[v], Floats),
                         scale = scales.scale[part][v];
            Floats sum = sums[v];
            if constexpr (kHasMinimum) sum = mul_add(scales.minimum[part][v], sum_of_x, sum);
            sums[v] = kBiasLast ? mul_add(mul_add(total, step, sum_of_x), scale, sum)
                                : mul_add(total, scale * step, sum);
        }
    }
};

// Only Q4_0's sums fit in 16 bits with the bias left in.
template <class Format, class Arithmetic>
constexpr Bias kBiasOf =
    !Arithmetic::kFreeStart && Format::kLargest < 16 && Format::kParts == 1 ? Bias::kLast
                                                                            : Bias::kFirst;

template <class Format, class Arithmetic>
using GroupKernelOf = GroupKernel<Arithmetic, Format::kParts, Format::kHasMinimum,
                                  Format::kBias ? kBiasOf<Format, Arithmetic> : Bias::kNone>;

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE::packed
