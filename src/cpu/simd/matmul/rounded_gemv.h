// GEMV of quantized weights and a few rows of x, rounded to 8 bits. Each piece of a vector works on
// its own row of weights, and adds up four groups' integer products into its four lanes, so that
// converting and scaling them is paid for once in 128 values.
#pragma once

#include "cpu/simd/matmul/formats.h"
#include "cpu/simd/matmul/gemv.h"
#include "cpu/simd/matmul/rounding.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// 16-bit sums that can be doubled kRoom times before they might overflow.
template <int kRoom>
struct ShortSums {
    INFINIOP_INLINE Ints widened() const { return pair_products(words, splat<int16_t>(1)); }
    INFINIOP_INLINE auto operator+(ShortSums other) const {
        if constexpr (kRoom > 0)
            return ShortSums<kRoom - 1>{words + other.words};
        else
            return widened() + other.widened();
    }

    Words words;
};

INFINIOP_INLINE Ints widened(Ints sums) { return sums; }
template <int kRoom>
INFINIOP_INLINE Ints widened(ShortSums<kRoom> sums) {
    return sums.widened();
}

template <int kRoom>
INFINIOP_INLINE auto fold_pair(ShortSums<kRoom> a, ShortSums<kRoom> b) {
    return ShortSums<kRoom>{alternate_words<0>(a.words, b.words)} +
           ShortSums<kRoom>{alternate_words<1>(a.words, b.words)};
}

// Sums of the products of codes and x, which is signed and never -128.
template <int kCodeBits>
INFINIOP_INLINE auto code_products(Bytes w, Bytes x) {
#ifdef __AVX2__
    // A pair is at most 2 * 2^bits * 127, and the instruction takes one unsigned factor.
    if constexpr (kCodeBits < 8) {
        return ShortSums<7 - kCodeBits>{pair_products(w, x)};
    } else {
#ifdef __AVX512F__
        const Bytes turned = Vec<int8_t>(w) < 0 ? -x : x;
#else
        const auto turned = Bytes(_mm256_sign_epi8(Native(x), Native(w)));
#endif
        return ShortSums<0>{pair_products(Bytes(INFINIOP_X86(abs_epi8)(Native(w))), turned)};
    }
#else
    const auto even = [](Bytes v) { return Words(Vec<uint16_t>(v) << 8) >> 8; };
    return pair_products(even(w), even(x)) + pair_products(Words(w) >> 8, Words(x) >> 8);
#endif
}

// A chunk of x, with what the format's bias takes off each group's products, or off its halves'.
struct BiasedChunk : RoundedChunk {
    int32_t bias[2][kGroups];
};

template <int kBias, bool kSplit>
void round_row(std::byte *out, const float *x, int64_t depth) {
    auto *chunk = reinterpret_cast<BiasedChunk *>(out);
    for (int64_t first = 0; first < depth; first += kChunk, ++chunk) {
        round_chunk(*chunk, x + first, int(min<int64_t>((depth - first) / kGroup, kGroups)));
        constexpr int kParts = kSplit ? 2 : 1, kLength = kGroup / kParts;
        for (int part = 0; kBias != 0 && part < kGroups * kParts; ++part) {
            int16_t sum = 0;
            for (int i = 0; i < kLength; ++i)
                sum += chunk->codes[part * kLength + i];
            chunk->bias[part % kParts][part / kParts] = kBias * sum;
        }
    }
}

template <class Format, int kCount>
class RoundedDots {
    static constexpr int kParts = Format::kSplit ? 2 : 1;

public:
    INFINIOP_INLINE RoundedDots(Weights w, int64_t first) : rows_(Rows<kPieces>::of(w, first)) {}

    // Groups from `groups` on are not read. Only a row's last chunk may lack any.
    template <bool kWhole>
    INFINIOP_INLINE void add_chunk(const std::byte *x, int64_t x_step, int groups, int64_t ahead) {
        Scales scales[kPieces];
        INFINIOP_UNROLL
        for (int piece = 0; piece < kPieces; ++piece) {
            INFINIOP_UNROLL
            for (int line = 0; line < Format::kChunkBytes; line += 64)
                prefetch(rows_.at[piece], ahead + line);
            Format::scales(scales[piece], rows_.at[piece], groups);
        }
        if constexpr (kPieces > 1) spill(scales);
        if constexpr (kWhole) {
            INFINIOP_UNROLL
            for (int first = 0; first < kGroups; first += 4)
                add_four(scales, x, x_step, first, kGroups);
        } else {
#pragma GCC unroll 1
            for (int first = 0; first < groups; first += 4)
                add_four(scales, x, x_step, first, groups);
        }
        rows_.advance(Format::kChunkBytes);
    }

    INFINIOP_INLINE float total(int row, int i) const {
        return reduce_sum(piece_of(sums_[i], row));
    }

private:
    // Decodes four groups from `first`, and adds their products with every row of x.
    INFINIOP_INLINE void add_four(const Scales *scales, const std::byte *x, int64_t x_step,
                                  int first, int groups) {
        Bytes codes[4][2];
        over_tile<4, 2>([&](int group, int half) INFINIOP_INLINE_LAMBDA {
            codes[group][half] =
                first + group < groups ? Format::codes(rows_, first + group, half) : Bytes{};
        });
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i)
            add_products(sums_[i], codes, scales,
                         *reinterpret_cast<const BiasedChunk *>(x + i * x_step), first);
    }

    INFINIOP_INLINE static void add_products(Floats &sum, const Bytes (*codes)[2],
                                             const Scales *scales, const BiasedChunk &x,
                                             int first) {
        const auto of_half = [&](int group, int half) INFINIOP_INLINE_LAMBDA {
            const int8_t *values = x.codes + (first + group) * kGroup + half * kPieceBytes;
            return code_products<Format::kCodeBits>(codes[group][half],
                                                    repeat_piece<Bytes>(values));
        };
        INFINIOP_UNROLL
        for (int part = 0; part < kParts; ++part) {
            const auto products = [&](int group) INFINIOP_INLINE_LAMBDA {
                if constexpr (Format::kSplit)
                    return of_half(group, part);
                else
                    return of_half(group, 0) + of_half(group, 1);
            };
            const auto low = fold_pair(products(0), products(1));
            Ints total = widened(fold_pair(low, fold_pair(products(2), products(3))));
            if constexpr (Format::kBias != 0) total -= repeat_piece<Ints>(x.bias[part] + first);
            const auto scale =
                load_pieces<Floats>([&](int row) { return scales[row].scale[part] + first; });
            const auto x_scale = repeat_piece<Floats>(x.scale + first);
            sum = mul_add(__builtin_convertvector(total, Floats), scale * x_scale, sum);
            if constexpr (Format::kHasMinimum) {
                const auto minimum =
                    load_pieces<Floats>([&](int row) { return scales[row].offset[part] + first; });
                const auto of_part = repeat_piece<Ints>(x.bias[part] + first);
                sum = mul_add(minimum,
                              Format::kSplit ? __builtin_convertvector(of_part, Floats) * x_scale
                                             : repeat_piece<Floats>(x.sum + first),
                              sum);
            }
        }
    }

    Rows<kPieces> rows_;
    Floats sums_[kCount] = {};
};

template <class Format>
void rounded_gemv(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                  int count) {
    for_count(count, [&](auto n) {
        constexpr int kCount = decltype(n)::value;
        // The loop for whole chunks is needed to make a long block's offsets constants. For short
        // blocks it only saves a few branches, which do not show beside several rows of x.
        constexpr bool kShortBlocks = Format::kBlockLength < kChunk;
        const int64_t whole = kShortBlocks && kCount > 1 ? 0 : w.depth / kChunk;
        const int64_t ahead = rows_ahead<kPieces>(w), groups = w.depth / kGroup;
        for (int64_t first = 0; first < w.rows; first += kPieces) {
            RoundedDots<Format, kCount> dots(w, first);
#pragma GCC unroll 1
            for (int64_t chunk = 0; chunk < whole; ++chunk)
                dots.template add_chunk<true>(x + chunk * sizeof(BiasedChunk), x_step, kGroups,
                                              ahead);
#pragma GCC unroll 1
            for (int64_t chunk = whole; kShortBlocks && chunk * kGroups < groups; ++chunk)
                dots.template add_chunk<false>(x + chunk * sizeof(BiasedChunk), x_step,
                                               int(min<int64_t>(groups - chunk * kGroups, kGroups)),
                                               ahead);
            over_tile<kCount, kPieces>([&](int i, int row) INFINIOP_INLINE_LAMBDA {
                sums[i * sums_step + first + row] = dots.total(row, i);
            });
        }
    });
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
