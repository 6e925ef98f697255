// GEMM in F32, for weights of any type.
#pragma once

#include "cpu/simd/base/math.h"
#include "cpu/simd/base/rows.h"
#include "cpu/simd/matmul/formats.h"
#include "cpu/simd/matmul/gemm.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// An Arithmetic says how a 32-bit word of weights meets a vector of x. A word is kValues values.
struct Fma {
    static constexpr int kValues = 1;
    INFINIOP_INLINE static Floats add(Floats sum, Floats w, Floats x) { return mul_add(w, x, sum); }
};

#ifdef __AVX512F__
// AVX-512 BF16, for an x that BF16 holds. It takes subnormal factors and sums for 0. It is spelt in
// assembly because the rest of this file has to run on processors without it.
struct Bf16Pairs {
    static constexpr int kValues = 2;
    INFINIOP_INLINE static void pack(Floats *panel, int lane, const float *x, int length) {
        BF16 pairs[kChunk + 1];
        generate(pairs, length, false,
                 [=](auto span) INFINIOP_INLINE_LAMBDA { return span.of(x); });
        pairs[length] = {};
        fill_lane(panel, lane, pairs, (length + 1) / 2);
    }
    INFINIOP_INLINE static Floats add(Floats sum, Floats w, Floats x) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x));
        return sum;
    }
};
#endif

// A strip lies in memory as its weights do, so that decoding transposes nothing.
template <int kRowStep, int kColumnStep>
struct FloatStrip {
    INFINIOP_INLINE float *row(int index) { return words + index * kRowStep; }
    INFINIOP_INLINE float *column(int index) { return words + index * kColumnStep; }

    static constexpr int kDown = kRowStep, kAcross = kColumnStep;
    alignas(64) float words[kColumnStep == 1 ? kStripRows * kRowStep : kChunk * kColumnStep];
};
// The padding keeps a tile's rows in different sets of the cache.
using StripByRows = FloatStrip<kChunk + 16, 1>;
// A column is a whole number of vectors.
using StripByColumns = FloatStrip<1, 16>;

template <class StripType, class Arithmetic = Fma>
struct FloatScheme {
    struct Panel {
        Floats words[kChunk / Arithmetic::kValues];
    };
    using Strip = StripType;

    static void pack(Panel &panel, int lane, const float *x, int length) {
        Arithmetic::pack(panel.words, lane, x, length);
    }

    template <int kRows, int kPanels>
    [[gnu::noinline]] static void tile(StripSums *sums, const Strip &strip, int first_row,
                                       const Panel *panels, int values, const Upcoming &upcoming) {
        Floats totals[kRows][kPanels] = {};
        const float *rows = strip.words + first_row * Strip::kDown;
        constexpr int kLine = 64 / sizeof(float);
        const int length = (values + Arithmetic::kValues - 1) / Arithmetic::kValues;
        for (int first = 0; first < length; first += kLine) {
            upcoming.prefetch<kRows>(first_row, first * Arithmetic::kValues);
            const auto step = [&](int k) INFINIOP_INLINE_LAMBDA {
                over_tile<kRows, kPanels>([&](int row, int panel) INFINIOP_INLINE_LAMBDA {
                    totals[row][panel] = Arithmetic::add(
                        totals[row][panel], splat(rows[row * Strip::kDown + k * Strip::kAcross]),
                        panels[panel].words[k]);
                });
            };
            if (first + kLine <= length) {
                INFINIOP_UNROLL_BY(4)
                for (int k = 0; k < kLine; ++k)
                    step(first + k);
            } else {
                for (int k = first; k < length; ++k)
                    step(k);
            }
        }
        over_tile<kRows, kPanels>([&](int row, int panel) INFINIOP_INLINE_LAMBDA {
            sums[panel][first_row + row] += totals[row][panel];
        });
    }
};

// Lanes past the last row repeat it.
inline void pack_floats(std::byte *out, int64_t chunk_step, const float *x, int64_t x_step,
                        int rows, int64_t depth) {
    const float *from[kLanes<float>];
    for (int lane = 0; lane < kLanes<float>; ++lane)
        from[lane] = x + min(lane, rows - 1) * x_step;
    for (int64_t first = 0; first < depth; first += kChunk, out += chunk_step) {
        auto *panel = reinterpret_cast<Floats *>(out);
        const int64_t end = min(first + kChunk, depth);
        int64_t k = first;
        for (; k + 4 <= end; k += 4) {
            Floats square[4];
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i)
                square[i] = load_pieces<Floats>([&](int piece) { return from[4 * piece + i] + k; });
            transpose_pieces(square);
            INFINIOP_UNROLL
            for (int i = 0; i < 4; ++i)
                *panel++ = square[i];
        }
        for (int lane = 0; k < end && lane < kLanes<float>; ++lane)
            fill_lane(panel, lane, from[lane] + k, int(end - k));
    }
}
template <class Strip>
constexpr auto kPackPanel<FloatScheme<Strip, Fma>> = pack_floats;

struct FloatOffsets {
    static int64_t bytes_before(Weights w, int64_t column) { return column * w.column_step; }
};

template <class T>
struct RowsDecoder : FloatOffsets {
    INFINIOP_INLINE static void decode(StripByRows &strip, Weights w, int64_t first_row,
                                       int64_t offset, int length) {
        const bool dense = w.column_step == sizeof(T);
        const int to_gather = dense ? 0 : length;
#pragma GCC unroll 1
        for (int row = 0; row < kStripRows; ++row) {
            const std::byte *data = w.row(first_row + row) + offset;
            T gathered[kChunk];
            INFINIOP_UNROLL_BY(8)
            for (int k = 0; k < to_gather; ++k)
                gathered[k] = load_as<T>(data + k * w.column_step);
            const T *from = dense ? reinterpret_cast<const T *>(data) : gathered;
            generate(strip.row(row), length, false,
                     [=](auto span) INFINIOP_INLINE_LAMBDA { return span.of(from); });
        }
    }
};

// Decodes weights whose columns are dense.
template <class T>
struct ColumnsDecoder : FloatOffsets {
    INFINIOP_INLINE static void decode(StripByColumns &strip, Weights w, int64_t first_row,
                                       int64_t offset, int length) {
        constexpr int kStep = kLanes<float>, kRead = (kStripRows + kStep - 1) / kStep * kStep;
        const int64_t left = w.rows - first_row;
        const std::byte *data = w.row(first_row) + offset;
        for (int k = 0; k < length; ++k) {
            const T *from = reinterpret_cast<const T *>(data + k * w.column_step);
            prefetch(from, 2 * kStripRows * sizeof(T));
            T last[kRead];
            if (left < kRead) {
                INFINIOP_UNROLL
                for (int row = 0; row < kRead; ++row)
                    last[row] = from[min<int64_t>(row, left - 1)];
                from = last;
            }
            INFINIOP_UNROLL
            for (int row = 0; row < kRead; row += kStep)
                store(strip.column(k) + row, load(from + row));
        }
    }
};

// Dense rows of BF16, as they are.
struct PairsDecoder : FloatOffsets {
    INFINIOP_INLINE static void decode(StripByRows &strip, Weights w, int64_t first_row,
                                       int64_t offset, int length) {
        for (int row = 0; row < kStripRows; ++row) {
            strip.row(row)[length / 2] = 0;
            __builtin_memcpy(strip.row(row), w.row(first_row + row) + offset,
                             length * sizeof(BF16));
        }
    }
};

template <class Format>
struct DequantizingDecoder : ChunkOffsets<Format> {
    static void decode(StripByRows &strip, Weights w, int64_t first_row, int64_t offset,
                       int length) {
        for (int row = 0; row < kStripRows; ++row)
            dequantize<Format>(strip.row(row), w.row(first_row + row) + offset, length);
    }
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
