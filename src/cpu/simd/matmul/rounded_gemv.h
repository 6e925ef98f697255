// GEMV of quantized weights and a few rows of x, rounded to 8 bits. Each piece of a vector works on
// its own row of weights, and adds up a quad's integer products into its four lanes, so that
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

// Two arithmetics give partial sums of the products of codes and x, which is signed and never -128.
// If kBiased, each sum is off by an amount that depends only on x.
template <int kCodeBits>
struct BytePairs {
    static constexpr bool kBiased = false;
    INFINIOP_INLINE static auto products(Bytes w, Bytes x) {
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
};

// For processors with a dot product of bytes.
struct ByteQuads;
#if defined(__AVX2__) || defined(__aarch64__)
struct ByteQuads {
    static constexpr bool kBiased = kPieces > 1; // x86 takes unsigned codes
    INFINIOP_INLINE static Ints products(Bytes w, Bytes x, Ints sum = Ints{}) {
        return dot_product(sum, kBiased ? w ^ 0x80 : w, x);
    }
};
#endif

template <class Format, class Arithmetic>
class RoundedGemv {
    static constexpr int kParts = Format::kSplit ? 2 : 1;
    // A step goes through a long block, or a quad of short ones.
    static constexpr int kStepQuads = Format::kBlockLength == kChunk ? 2 : 1;
    static constexpr int kStepLength = kStepQuads * kQuadLength;
    static constexpr int kStepBytes = Format::kChunkBytes / 2 * kStepQuads;
    // Whether codes that stand for 0 have products other than 0.
    static constexpr bool kBiased = Format::kBias != 0 || Arithmetic::kBiased;

public:
    struct alignas(16) Quad {
        int8_t values[kQuadLength];
        Four<float> scale;
        struct {
            Four<int32_t> bias; // the products of codes that stand for 0
            Four<float> sum;    // of the rounded values
        } parts[kParts];
    };

    // So that no step is short, the last quad of a row ends with the row. Its groups that the quad
    // before has already covered get a scale of 0.
    static void round(std::byte *out, const float *x, int64_t depth) {
        auto *quad = reinterpret_cast<Quad *>(out);
        RoundedChunk chunk = {};
        for (int64_t first = 0; first < depth; first += kQuadLength, ++quad) {
            const int64_t start = min(first, max<int64_t>(depth - kQuadLength, 0));
            round_codes(chunk, x + start, int(min<int64_t>(depth / kGroup, 4)));
            __builtin_memcpy(quad->values, chunk.codes, kQuadLength);
            const int covered = int(first - start) / kGroup;
            quad->scale = lane_indices<Four<int32_t>>() < covered
                              ? Four<float>{}
                              : load_as<Four<float>>(chunk.scale);
            complete(*quad);
        }
    }

    // `w.depth` is not 0.
    static void multiply(float *sums, int64_t sums_step, Weights w, const std::byte *x,
                         int64_t x_step, int count) {
        if (kStepQuads > 1 || w.depth >= kStepLength)
            return multiply_rows(sums, sums_step, w, x, x_step, count);
        // Rows shorter than a step are padded with blocks of zeros.
        constexpr int kRows = 4;
        std::byte padded[kRows][kStepBytes] = {};
        for (int64_t first = 0; first < w.rows; first += kRows) {
            for (int row = 0; row < kRows; ++row)
                __builtin_memcpy(padded[row], w.row(first + row), bytes_of(w.depth));
            multiply_rows(sums + first, sums_step,
                          {padded[0], kStepBytes, w.column_step, kRows, kStepLength}, x, x_step,
                          count);
        }
    }

private:
    INFINIOP_INLINE static int64_t bytes_of(uint64_t length) {
        return length / Format::kBlockLength *
               (Format::kChunkBytes * Format::kBlockLength / kChunk);
    }

    // Works out the rest of a quad from its values and scales.
    INFINIOP_INLINE static void complete(Quad &quad) {
        INFINIOP_UNROLL
        for (int part = 0; part < kParts; ++part) {
            const auto times = [&](uint8_t code) INFINIOP_INLINE_LAMBDA {
                return piece_of(totals([=](int, int) { return splat(code); }, quad, part), 0);
            };
            if constexpr (kBiased) quad.parts[part].bias = times(Format::kBias);
            if constexpr (Format::kHasMinimum)
                quad.parts[part].sum = quad.scale * __builtin_convertvector(times(1), Four<float>);
        }
    }

    // In each piece, the products of codes(group, half) and x, summed for each group or one half.
    template <class Codes>
    INFINIOP_INLINE static Ints totals(Codes codes, const Quad &x, int part) {
        const auto of_half = [&](int group, int half, auto... sum) INFINIOP_INLINE_LAMBDA {
            return Arithmetic::products(
                codes(group, half),
                repeat_piece<Bytes>(x.values + group * kGroup + half * kPieceBytes), sum...);
        };
        const auto of = [&](int group) INFINIOP_INLINE_LAMBDA {
            if constexpr (Format::kSplit)
                return of_half(group, part);
            else if constexpr (std::is_same_v<Arithmetic, ByteQuads>)
                return of_half(group, 1, of_half(group, 0));
            else
                return of_half(group, 0) + of_half(group, 1);
        };
        const auto low = fold_pair(of(0), of(1));
        return widened(fold_pair(low, fold_pair(of(2), of(3))));
    }

    // Each piece takes a run of rows, which is one long stream from memory. On Zen 3 that is 1.6
    // times as fast as reading neighbouring rows side by side.
    [[gnu::noinline]] static void multiply_rows(float *sums, int64_t sums_step, Weights w,
                                                const std::byte *x, int64_t x_step, int count) {
        const int64_t run = (w.rows + kPieces - 1) / kPieces, row_bytes = bytes_of(w.depth);
        // Near the end of its run, a piece prefetches its run in the next block of rows.
        const int64_t lead = prefetch_lead(w.row_step, row_bytes),
                      next_lead = lead + (kPieces - 1) * run * w.row_step;
        for_count(count, [&](auto n) INFINIOP_INLINE_LAMBDA {
            constexpr int kCount = decltype(n)::value;
            for (int64_t first = 0; first < run; ++first) {
                const auto starts = Rows<kPieces>::of(w, first, 0, run);
                const int64_t turn = (run - first) * w.row_step - lead;
                const std::byte *quads = x;
                Floats totals[kCount] = {};
#pragma GCC unroll 1
                for (int64_t at = 0; at < row_bytes; at += kStepBytes) {
                    Rows<kPieces> rows = starts;
                    rows.advance(kStepQuads == 1 ? min(at, row_bytes - kStepBytes) : at);
                    over_tile<kPieces, (kStepBytes + 63) / 64>(
                        [&](int piece, int line) INFINIOP_INLINE_LAMBDA {
                            prefetch(rows.at[piece], (at < turn ? lead : next_lead) + 64 * line);
                        });
                    INFINIOP_UNROLL
                    for (int quad = 0; quad < kStepQuads; ++quad, quads += sizeof(Quad))
                        add_quad(totals, rows, quad, quads, x_step);
                }
                const auto of = [&](int i) { return totals[min(i, kCount - 1)]; };
                const Floats all = fold_pair(fold_pair(of(0), of(1)), fold_pair(of(2), of(3)));
                over_tile<kCount, kPieces>([&](int i, int piece) INFINIOP_INLINE_LAMBDA {
                    sums[i * sums_step + piece * run + first] = all[4 * piece + i];
                });
            }
        });
    }

    // How far ahead to prefetch. With gaps between the rows, it is whole rows.
    INFINIOP_INLINE static int64_t prefetch_lead(int64_t row_step, int64_t row_bytes) {
        constexpr int64_t kLead = 2048;
        return row_step == row_bytes ? kLead : (kLead + row_bytes - 1) / row_bytes * row_step;
    }

    // Decodes a quad, and adds its products with every row of x.
    template <int kCount>
    INFINIOP_INLINE static void add_quad(Floats (&sums)[kCount], const Rows<kPieces> &rows,
                                         int quad, const std::byte *quads, int64_t x_step) {
        const Scales<kPieces> scales = Format::scales(rows, quad, 4);
        INFINIOP_UNROLL
        for (int part = 0; part < kParts; ++part) {
            const auto codes = [&](int group, int half) INFINIOP_INLINE_LAMBDA {
                return Format::codes(rows, 4 * quad + group, half);
            };
            INFINIOP_UNROLL
            for (int i = 0; i < kCount; ++i) {
                const Quad &x = *reinterpret_cast<const Quad *>(quads + i * x_step);
                Ints total = totals(codes, x, part);
                if constexpr (kBiased) total -= repeat_piece<Ints>(&x.parts[part].bias);
                sums[i] = mul_add(__builtin_convertvector(total, Floats),
                                  scales.scale[part] * repeat_piece<Floats>(&x.scale), sums[i]);
                if constexpr (Format::kHasMinimum)
                    sums[i] = mul_add(scales.minimum[part],
                                      repeat_piece<Floats>(&x.parts[part].sum), sums[i]);
            }
        }
    }
};

template <class Format, class Arithmetic>
constexpr GemvKernel kRoundedKernel = {2 * sizeof(typename RoundedGemv<Format, Arithmetic>::Quad),
                                       RoundedGemv<Format, Arithmetic>::round,
                                       any_count<RoundedGemv<Format, Arithmetic>::multiply>};

template <class Format>
GemvKernel rounded_kernel([[maybe_unused]] bool dot_product) {
#if defined(__AVX2__) || defined(__aarch64__)
    // On x86, 16-bit sums of smaller codes take as few instructions.
    if constexpr (Format::kCodeBits == 8 || kPieces == 1)
        if (dot_product) return kRoundedKernel<Format, ByteQuads>;
#endif
    return kRoundedKernel<Format, BytePairs<Format::kCodeBits>>;
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
