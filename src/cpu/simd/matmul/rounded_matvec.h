// Quantised weights against a few rows of x, rounded to 8 bits. Each piece of a vector works on its
// own row of weights, and adds up four groups' integer products into its four lanes, so that
// converting and scaling them is paid for once in 128 values.
#pragma once

#include "cpu/simd/matmul/formats.h"
#include "cpu/simd/matmul/matvec.h"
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

    // Groups from `groups` on are not read.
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
        over_tile<kGroups / 4, kCount>([&](int four, int i) INFINIOP_INLINE_LAMBDA {
            if (4 * four < groups)
                add_four(sums_[i], scales, *reinterpret_cast<const BiasedChunk *>(x + i * x_step),
                         4 * four, groups);
        });
        rows_.advance(Format::kChunkBytes);
    }

    INFINIOP_INLINE float total(int row, int i) const {
        return reduce_sum(piece_of(sums_[i], row));
    }

private:
    INFINIOP_INLINE void add_four(Floats &sum, const Scales *scales, const BiasedChunk &x,
                                  int first, int groups) const {
        const auto scale = [&](bool second) {
            return load_pieces<Floats>(
                [&](int i) { return (second ? scales[i].second : scales[i].scale) + first; });
        };
        const auto half = [&](int group, int which) INFINIOP_INLINE_LAMBDA {
            return code_products<Format::kCodeBits>(
                Format::codes(rows_, group, which),
                repeat_piece<Bytes>(x.codes + group * kGroup + which * kPieceBytes));
        };
        INFINIOP_UNROLL
        for (int part = 0; part < kParts; ++part) {
            const auto products = [&](int group) INFINIOP_INLINE_LAMBDA {
                if constexpr (Format::kSplit)
                    return half(group, part);
                else
                    return group < groups ? half(group, 0) + half(group, 1)
                                          : decltype(half(0, 0) + half(0, 0)){};
            };
            const auto low = fold_pair(products(first), products(first + 1));
            Ints total =
                widened(fold_pair(low, fold_pair(products(first + 2), products(first + 3))));
            if constexpr (Format::kBias != 0) total -= repeat_piece<Ints>(x.bias[part] + first);
            sum = mul_add(__builtin_convertvector(total, Floats),
                          scale(part) * repeat_piece<Floats>(x.scale + first), sum);
        }
        if constexpr (Format::kHasMinimum)
            sum = mul_add(scale(true), repeat_piece<Floats>(x.sum + first), sum);
    }

    Rows<kPieces> rows_;
    Floats sums_[kCount] = {};
};

template <class Format>
void rounded_matvec(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                    int count) {
    for_count(count, [&](auto n) {
        constexpr int kCount = decltype(n)::value;
        const int64_t whole = w.depth / kChunk, ahead = rows_ahead<kPieces>(w);
        for (int64_t first = 0; first < w.rows; first += kPieces) {
            RoundedDots<Format, kCount> dots(w, first);
#pragma GCC unroll 1
            for (int64_t chunk = 0; chunk < whole; ++chunk)
                dots.add_chunk(x + chunk * sizeof(BiasedChunk), x_step, kGroups, ahead);
            if (Format::kBlockLength < kChunk && w.depth % kChunk)
                dots.add_chunk(x + whole * sizeof(BiasedChunk), x_step,
                               int(w.depth % kChunk / kGroup), ahead);
            over_tile<kCount, kPieces>([&](int i, int row) INFINIOP_INLINE_LAMBDA {
                sums[i * sums_step + first + row] = dots.total(row, i);
            });
        }
    });
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
