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

// kRows rows of weights from `first`. ahead(bytes), unless null, is where to prefetch, that far
// into a row.
template <int kRows, int kCount, class T, class Ahead>
INFINIOP_INLINE void row_dots(float *sums, int64_t sums_step, Weights w, int64_t first,
                              const std::byte *x, int64_t x_step, [[maybe_unused]] Ahead ahead) {
    const auto row = [&](int r) INFINIOP_INLINE_LAMBDA { return w.row(first + r); };
    float_dots<kRows, kCount, T>(sums + first, sums_step, row, w.depth, x, x_step,
                                 [&]([[maybe_unused]] int r, [[maybe_unused]] int64_t at)
                                     INFINIOP_INLINE_LAMBDA {
                                         if constexpr (!std::is_null_pointer_v<Ahead>)
                                             prefetch(row(r), ahead(at));
                                     });
}

template <class T>
void float_gemv(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                int count) {
    // One row of x leaves F32 nothing to do but read. On long rows the hardware does that best
    // alone.
    const int64_t row_bytes = w.depth * sizeof(T), lead = min<int64_t>(kPrefetchBytes, row_bytes);
    if (sizeof(T) == 4 && count == 1 && row_bytes >= 8 * kPrefetchBytes) {
        for (int64_t first = 0; first < w.rows; first += 4)
            row_dots<4, 1, T>(sums, sums_step, w, first, x, x_step, nullptr);
        return;
    }
    if (kIsFallback || count <= 4)
        return for_count(count, [&](auto n) {
            constexpr int kCount = decltype(n)::value, kRows = kDotRows<kCount>;
            const int64_t to_next = kRows * w.row_step - row_bytes;
            for (int64_t first = 0; first < w.rows; first += kRows)
                row_dots<kRows, kCount, T>(sums, sums_step, w, first, x, x_step, [=](int64_t at) {
                    return at + lead + (at + lead < row_bytes ? 0 : to_next);
                });
        });

    // Five to eight rows of x take two passes over rows that are in the cache, each fetching half
    // of the next rows.
    for (int64_t first = 0; first < w.rows; first += 3) {
        for (int pass = 0; pass < 2; ++pass) {
            const int done = pass * (count / 2);
            const int64_t half = 3 * w.row_step + pass * row_bytes / 2;
            for_count((count + pass) / 2, [&](auto n) {
                row_dots<3, decltype(n)::value, T>(sums + done * sums_step, sums_step, w, first,
                                                   x + done * x_step, x_step,
                                                   [=](int64_t at) { return half + (at >> 1); });
            });
        }
    }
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
                    x_step, [=](int64_t k, int64_t at) {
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
