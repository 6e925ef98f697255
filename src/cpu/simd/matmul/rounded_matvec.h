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
    INFINIOP_INLINE void add_chunk(const Rows<kPieces> &rows, const std::byte *x, int64_t x_step,
                                   int groups) {
        Scales scales[kPieces];
        INFINIOP_UNROLL
        for (int piece = 0; piece < kPieces; ++piece)
            Format::scales(scales[piece], rows.at[piece], groups);
        if constexpr (kPieces > 1) spill(scales);
        INFINIOP_UNROLL
        for (int first = 0; first < kGroups; first += 4) {
            if (first >= groups) break;
            const auto scale = load_pieces<Floats>([&](int i) { return scales[i].scale + first; });
            Floats second{};
            if constexpr (Format::kSplit || Format::kHasMinimum)
                second = load_pieces<Floats>([&](int i) { return scales[i].second + first; });
            INFINIOP_UNROLL
            for (int i = 0; i < kCount; ++i) {
                const auto &chunk = *reinterpret_cast<const BiasedChunk *>(x + i * x_step);
                INFINIOP_UNROLL
                for (int part = 0; part < kParts; ++part) {
                    Ints total = four_groups(rows, chunk, first, part, groups);
                    if constexpr (Format::kBias != 0)
                        total -= repeat_piece<Ints>(chunk.bias[part] + first);
                    sums_[i] =
                        mul_add(__builtin_convertvector(total, Floats),
                                (part ? second : scale) * repeat_piece<Floats>(chunk.scale + first),
                                sums_[i]);
                }
                if constexpr (Format::kHasMinimum)
                    sums_[i] = mul_add(second, repeat_piece<Floats>(chunk.sum + first), sums_[i]);
            }
        }
    }

    INFINIOP_INLINE float total(int i, int piece) const {
        return reduce_sum(piece_of(sums_[i], piece));
    }

private:
    // Groups from `groups` on are not read, and give 0.
    INFINIOP_INLINE static Ints four_groups(const Rows<kPieces> &rows, const BiasedChunk &x,
                                            int first, int part, int groups) {
        const auto half = [&](int group, int which) INFINIOP_INLINE_LAMBDA {
            return code_products<Format::kCodeBits>(
                Format::codes(rows, group, which),
                repeat_piece<Bytes>(x.codes + group * kGroup + which * kPieceBytes));
        };
        const auto one = [&](int group) INFINIOP_INLINE_LAMBDA {
            if constexpr (Format::kSplit)
                return half(group, part);
            else
                return group < groups ? half(group, 0) + half(group, 1)
                                      : decltype(half(0, 0) + half(0, 0)){};
        };
        const auto low = fold_pair(one(first), one(first + 1));
        return widened(fold_pair(low, fold_pair(one(first + 2), one(first + 3))));
    }

    Floats sums_[kCount] = {};
};

template <class Format>
void rounded_matvec(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                    int count) {
    const int64_t whole = w.depth / kChunk, ahead = rows_ahead<kPieces>(w);
    for_count(count, [&](auto n) {
        for (int64_t first = 0; first < w.rows; first += kPieces) {
            RoundedDots<Format, decltype(n)::value> dots;
            auto rows = Rows<kPieces>::of(w, first);
            const auto add = [&](int64_t chunk, int groups) INFINIOP_INLINE_LAMBDA {
                INFINIOP_UNROLL
                for (int line = 0; line < Format::kChunkBytes; line += 64)
                    for (const uint8_t *row : rows.at)
                        prefetch(row, ahead + line);
                dots.add_chunk(rows, x + chunk * sizeof(BiasedChunk), x_step, groups);
            };
#pragma GCC unroll 1
            for (int64_t chunk = 0; chunk < whole; ++chunk, rows.advance(Format::kChunkBytes))
                add(chunk, kGroups);
            if constexpr (Format::kBlockLength < kChunk)
                if (w.depth % kChunk) add(whole, int(w.depth % kChunk / kGroup));
            INFINIOP_UNROLL
            for (int piece = 0; piece < kPieces; ++piece) {
                INFINIOP_UNROLL
                for (int i = 0; i < decltype(n)::value; ++i)
                    if (first + piece < w.rows)
                        sums[i * sums_step + first + piece] = dots.total(i, piece);
            }
        }
    });
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
