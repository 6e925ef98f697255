// GEMV: a few rows of x against weights that are read once, in order, straight from memory.
#pragma once

#include "cpu/simd/matmul/float_tiles.h"
#include "cpu/simd/matmul/formats.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Hardware prefetchers stop at each page's end and are slow to start again.
constexpr int kPrefetchBytes = 1024;

// How far ahead to prefetch when kRows rows are read at once: to the same place in later rows.
template <int kRows>
INFINIOP_INLINE int64_t rows_ahead(Weights w) {
    const int64_t turn = kRows * w.row_step;
    return turn > 0 ? (kPrefetchBytes + turn - 1) / turn * turn : turn;
}

// A kernel that uses for_count, for any count: the fallback has only the loops for one row.
template <GemvFn kKernel>
void any_count(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
               int count) {
    if (!kIsFallback) return kKernel(sums, sums_step, w, x, x_step, count);
    for (int i = 0; i < count; ++i)
        kKernel(sums + i * sums_step, sums_step, w, x + i * x_step, x_step, 1);
}

// GEMV for weights whose columns are dense: each element of x scales a column. The sums pass
// through memory once in kColumns columns, whose order is fixed.
template <class T>
void columns_gemv(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                  int count) {
    constexpr int64_t kColumns = 16;
    for (int i = 0; i < count; ++i)
        __builtin_memset(sums + i * sums_step, 0, w.rows * sizeof(float));
    for (int64_t first = 0; first < w.depth; first += kColumns) {
        const auto column = [=](int64_t k) { return w.data + (first + k) * w.column_step; };
        for (int done = 0; done < count; done += 4) {
            for_count(count - done, [&](auto n) {
                add_columns<decltype(n)::value, T>(
                    sums + done * sums_step, sums_step, w.rows, column,
                    min(kColumns, w.depth - first), x + done * x_step + first * sizeof(float),
                    x_step, [=](int64_t k, int64_t at, int) INFINIOP_INLINE_LAMBDA {
                        prefetch(column(k), kColumns * w.column_step + at);
                    });
            });
        }
    }
}

// Quantized weights against F32 activations.
template <class Format>
void exact_gemv(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                int count) {
    constexpr int64_t kPart = 8 * kChunk;
    alignas(64) float weights[kPart];
    for (int64_t row = 0; row < w.rows; ++row) {
        for (int i = 0; i < count; ++i)
            sums[i * sums_step + row] = 0;
        for (int64_t first = 0; first < w.depth; first += kPart) {
            const int64_t length = min(kPart, w.depth - first);
            dequantize<Format>(
                weights, w.data + row * w.row_step + first / kChunk * Format::kChunkBytes, length);
            for (int i = 0; i < count; ++i) {
                const float *values = reinterpret_cast<const float *>(x + i * x_step) + first;
                sums[i * sums_step + row] +=
                    accumulate<float, 1>(length, [&](auto span,
                                                     Floats *sum) INFINIOP_INLINE_LAMBDA {
                        *sum = mul_add(span.of(+weights), span.of(values), *sum);
                    }).values[0];
            }
        }
    }
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
