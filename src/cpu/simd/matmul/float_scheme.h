// Products in F32, for weights of any type.
#pragma once

#include "cpu/simd/matmul/formats.h"
#include "cpu/simd/matmul/strips.h"
#include "cpu/simd/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

struct FloatScheme {
    struct Panel {
        Vec<float> values[kChunk];
    };
    struct Strip {
        // The padding keeps a tile's rows in different sets of the cache.
        alignas(64) float values[kStripRows][kChunk + 16];
    };

    static void pack(Panel &panel, int lane, const float *x, int length) {
        fill_lane(panel.values, lane, x, length);
    }

    template <int kRows, int kPanels>
    [[gnu::noinline]] static void tile(StripSums *sums, const Strip &strip, int first_row,
                                       const Panel *panels, int length, const Upcoming &upcoming) {
        Vec<float> totals[kRows][kPanels] = {};
        const auto *rows = strip.values + first_row;
        constexpr int kLine = 64 / sizeof(float);
        for (int first = 0; first < length; first += kLine) {
            upcoming.prefetch<kRows>(first_row, first);
            const auto step = [&](int k) INFINIOP_INLINE_LAMBDA {
                over_tile<kRows, kPanels>([&](int row, int panel) INFINIOP_INLINE_LAMBDA {
                    totals[row][panel] =
                        mul_add(splat(rows[row][k]), panels[panel].values[k], totals[row][panel]);
                });
            };
            if (first + kLine <= length) {
#pragma GCC unroll 4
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

template <class T>
struct FloatDecoder {
    static int64_t bytes_before(Weights w, int64_t column) { return column * w.column_step; }

    INFINIOP_INLINE static void decode(FloatScheme::Strip &strip, int row, const std::byte *data,
                                       int64_t step, int length) {
        T gathered[kChunk];
        const T *from = step == sizeof(T) ? reinterpret_cast<const T *>(data) : gathered;
        const int to_gather = step == sizeof(T) ? 0 : length;
#pragma GCC unroll 8
        for (int k = 0; k < to_gather; ++k)
            gathered[k] = load_as<T>(data + k * step);
        generate(strip.values[row], length, false,
                 [=](auto span) INFINIOP_INLINE_LAMBDA { return span.of(from); });
    }
};

template <class Format>
struct DequantisingDecoder {
    static int64_t bytes_before(Weights, int64_t column) {
        return column / kChunk * Format::kChunkBytes;
    }

    static void decode(FloatScheme::Strip &strip, int row, const std::byte *data, int64_t,
                       int length) {
        dequantise<Format>(strip.values[row], data, length);
    }
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
