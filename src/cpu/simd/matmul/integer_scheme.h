// GEMM on codes in integers, scaled into F32 sums once for each group.
//
// An Arithmetic says how a 32-bit word of weights meets a vector of x:
//   Code, Sum             what a word is made of, and what the products are added up in
//   kSteps                how many words a Sum can take without overflowing
//   add(sum, w, x), total(sum)
#pragma once

#include "cpu/simd/matmul/formats.h"
#include "cpu/simd/matmul/gemm.h"
#include "cpu/simd/matmul/rounding.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Any codes, two to a word.
struct WordArithmetic {
    using Code = int16_t;
    using Sum = Ints;
    static constexpr int kSteps = kGroup;
    INFINIOP_INLINE static Sum add(Sum sum, Ints w, Ints x) {
        return in_register(sum + pair_products(Words(w), Words(x)));
    }
    INFINIOP_INLINE static Ints total(Sum sum) { return sum; }
};

#ifdef __AVX2__
// Small unsigned codes, four to a word, at twice the rate.
template <int kCodeBits>
struct ByteArithmetic {
    using Code = int8_t;
    using Sum = Words;
    static constexpr int kSteps = 128 >> kCodeBits; // 2 * kSteps * 2^bits * 127 < 2^15
    INFINIOP_INLINE static Sum add(Sum sum, Ints w, Ints x) {
        return in_register(sum + pair_products(Bytes(w), Bytes(x)));
    }
    INFINIOP_INLINE static Ints total(Sum sum) { return pair_products(sum, splat<int16_t>(1)); }
};
template <class Format>
using ArithmeticFor = std::conditional_t<Affine<Format>::kHasOffsets,
                                         ByteArithmetic<Format::kCodeBits>, WordArithmetic>;
#else
template <class Format>
using ArithmeticFor = WordArithmetic;
#endif

#ifdef __AVX512F__
// VNNI multiplies and adds in one instruction. It is spelt in assembly because the rest of this
// file has to run on processors without it.
template <class CodeType>
struct VnniArithmetic {
    using Code = CodeType;
    using Sum = Ints;
    static constexpr int kSteps = kGroup;
    INFINIOP_INLINE static Sum add(Sum sum, Ints w, Ints x) {
        if constexpr (sizeof(Code) == 1)
            asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x));
        else
            asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x));
        return sum;
    }
    INFINIOP_INLINE static Ints total(Sum sum) { return sum; }
};
#endif

template <class Code>
struct CodeStrip {
    struct {
        alignas(32) Code codes[kChunk];
        ChunkScales scales;
    } rows[kStripRows];
    float offset_factor;
};

template <class Arithmetic, bool kOffsets, bool kSplit>
struct IntegerScheme {
    using Code = typename Arithmetic::Code;
    static constexpr int kGroupWords = kGroup * sizeof(Code) / 4;
    // Words between two scalings.
    static constexpr int kScaledWords = kSplit ? kGroupWords / 2 : kGroupWords;
    static constexpr int kRun =
        Arithmetic::kSteps < kScaledWords ? Arithmetic::kSteps : kScaledWords;

    static constexpr int kOffsetParts = kOffsets && kSplit ? 2 : 1;

    struct Panel {
        Ints words[kGroups * kGroupWords];
        Floats scale[kGroups], sum[kOffsetParts][kGroups];
    };
    using Strip = CodeStrip<Code>;

    static void pack(Panel &panel, int lane, const float *x, int length) {
        RoundedChunk rounded;
        round_chunk(rounded, x, length / kGroup);
        Code codes[kChunk];
        for (int i = 0; i < kChunk; i += kPieceBytes)
            store_codes(codes + i, load_as<Rows<1>::Codes>(rounded.codes + i));
        fill_lane(panel.words, lane, codes, kGroups * kGroupWords);
        fill_lane(panel.scale, lane, rounded.scale, kGroups);
        for (int part = 0; part < kOffsetParts; ++part) {
            for (int group = 0; kOffsetParts > 1 && group < kGroups; ++group) {
                const int8_t *half = rounded.codes + group * kGroup + part * kPieceBytes;
                rounded.sum[group] = rounded.scale[group] * PairSums::of<kPieceBytes>(half).total();
            }
            fill_lane(panel.sum[part], lane, rounded.sum, kGroups);
        }
    }

    template <int kRows, int kPanels>
    [[gnu::noinline]] static void tile(StripSums *sums, const Strip &strip, int first_row,
                                       const Panel *panels, int length, const Upcoming &upcoming) {
        const auto *rows = strip.rows + first_row;
        for (int first = 0; first < length / kGroup * kGroupWords; first += kRun) {
            // A line holds about two groups or more of any format.
            if (first % (2 * kGroupWords) == 0)
                upcoming.prefetch<kRows>(first_row,
                                         unsigned(first) / kGroupWords * kGroup + kGroup);
            typename Arithmetic::Sum products[kRows][kPanels] = {};
            INFINIOP_UNROLL
            for (int step = 0; step < kRun; ++step)
                over_tile<kRows, kPanels>([&](int row, int panel) INFINIOP_INLINE_LAMBDA {
                    const Ints w = splat(
                        load_as<int32_t>(rows[row].codes + (first + step) * (4 / sizeof(Code))));
                    products[row][panel] =
                        Arithmetic::add(products[row][panel], w, panels[panel].words[first + step]);
                });
            const int group = unsigned(first) / kGroupWords;
            const int half = kSplit && first % kGroupWords != 0;
            over_tile<kRows, kPanels>([&](int row, int panel) INFINIOP_INLINE_LAMBDA {
                const float scale = rows[row].scales.scale[half][group];
                const auto total =
                    __builtin_convertvector(Arithmetic::total(products[row][panel]), Floats);
                Floats &sum = sums[panel][first_row + row];
                sum = mul_add(total, scale * panels[panel].scale[group], sum);
            });
        }
        if constexpr (kOffsets) {
            // The offsets against the groups' sums are a small product of their own.
            Floats totals[kRows][kPanels] = {};
            for (int group = 0; group < length / kGroup; ++group)
                for (int part = 0; part < kOffsetParts; ++part)
                    over_tile<kRows, kPanels>([&](int row, int panel) INFINIOP_INLINE_LAMBDA {
                        totals[row][panel] =
                            mul_add(splat(rows[row].scales.offset[part][group]),
                                    panels[panel].sum[part][group], totals[row][panel]);
                    });
            over_tile<kRows, kPanels>([&](int row, int panel) INFINIOP_INLINE_LAMBDA {
                sums[panel][first_row + row] += totals[row][panel] * strip.offset_factor;
            });
        }
    }
};

template <class Format>
struct CodeDecoder : ChunkOffsets<Format> {
    template <class Strip>
    [[gnu::noinline]] static void decode(Strip &strip, Weights w, int64_t first_row, int64_t offset,
                                         int length) {
        strip.offset_factor = Affine<Format>::kOffsetFactor;
#pragma GCC unroll 1
        for (int row = 0; row < kStripRows; row += kPieces) {
            const auto chunks = Rows<kPieces>::of(w, first_row + row, offset);
            auto *out = strip.rows + row;
            const int groups = groups_in<Format>(length);
            Affine<Format>::scales([=](int piece) -> ChunkScales & { return out[piece].scales; },
                                   chunks, groups);
            for_groups(groups, [&](int group) INFINIOP_INLINE_LAMBDA {
                const Bytes halves[] = {Affine<Format>::codes(chunks, group, 0),
                                        Affine<Format>::codes(chunks, group, 1)};
                over_tile<kPieces, 2>([&](int piece, int half) INFINIOP_INLINE_LAMBDA {
                    store_codes(out[piece].codes + group * kGroup + half * kPieceBytes,
                                piece_of(halves[half], piece));
                });
            });
        }
    }
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
