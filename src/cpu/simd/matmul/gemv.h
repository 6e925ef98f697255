// GEMV: a few rows of x against weights that are read once, in order, straight from memory.
#pragma once

#include "cpu/simd/base/math.h"
#include "cpu/simd/base/rows.h"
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

// Calls body(n), where the constant n is the count of rows of x, or kMost if that is less.
template <int kMost = kIsFallback ? 1 : 4, class Body>
INFINIOP_INLINE void for_count(int count, Body body) {
    if constexpr (kMost > 1)
        if (count < kMost) return for_count<kMost - 1>(count, body);
    body(std::integral_constant<int, kMost>{});
}

// A kernel that uses for_count, for any count: the fallback has only the loops for one row.
template <GemvFn kKernel>
void any_count(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
               int count) {
    if (!kIsFallback) return kKernel(sums, sums_step, w, x, x_step, count);
    for (int i = 0; i < count; ++i)
        kKernel(sums + i * sums_step, sums_step, w, x + i * x_step, x_step, 1);
}

// kRows rows of weights, from `first`, share the loads of x. Each sum is a single chain, so it is
// the same whichever rows it is computed beside. ahead(bytes), unless null, is where to prefetch,
// that far into a row.
template <int kRows, int kCount, class T, class Ahead>
INFINIOP_INLINE void float_dots(float *sums, int64_t sums_step, Weights w, int64_t first,
                                const std::byte *x, int64_t x_step, [[maybe_unused]] Ahead ahead) {
    constexpr int kStep = kLanes<float>, kLine = 64 / sizeof(T);
    const T *rows[kRows];
    INFINIOP_UNROLL
    for (int r = 0; r < kRows; ++r)
        rows[r] = reinterpret_cast<const T *>(w.row(first + r));
    Floats totals[kRows][kCount] = {};
    const auto add = [&](auto span) INFINIOP_INLINE_LAMBDA {
        INFINIOP_UNROLL
        for (int r = 0; r < kRows; ++r) {
            const Floats weights = span.of(rows[r]);
            INFINIOP_UNROLL
            for (int i = 0; i < kCount; ++i)
                totals[r][i] =
                    mul_add(weights, span.of(reinterpret_cast<const float *>(x + i * x_step)),
                            totals[r][i]);
        }
    };
    int64_t at = 0;
    for (; at + kLine <= w.depth; at += kLine) {
        if constexpr (!std::is_null_pointer_v<Ahead>) {
            INFINIOP_UNROLL
            for (int r = 0; r < kRows; ++r)
                prefetch(rows[r], ahead(at * int64_t(sizeof(T))));
        }
        INFINIOP_UNROLL
        for (int i = 0; i < kLine; i += kStep)
            add(WholeSpan{at + i});
    }
    for (; at + kStep <= w.depth; at += kStep)
        add(WholeSpan{at});
    if (at < w.depth) add(ShortSpan{at, w.depth - at});
    INFINIOP_UNROLL
    for (int i = 0; i < kCount; ++i) {
        INFINIOP_UNROLL
        for (int r = 0; r < kRows; r += 4) {
            const auto at_row = [&](int row) { return row < kRows ? totals[row][i] : Floats{}; };
            const auto four = sum_pieces(fold_pair(fold_pair(at_row(r), at_row(r + 1)),
                                                   fold_pair(at_row(r + 2), at_row(r + 3))));
            __builtin_memcpy(sums + i * sums_step + first + r, &four, sizeof four);
        }
    }
}

// Twelve sums leave four of sixteen registers for the factors.
template <class T>
void float_gemv(float *sums, int64_t sums_step, Weights w, const std::byte *x, int64_t x_step,
                int count) {
    // One row of x leaves F32 nothing to do but read. On long rows the hardware does that best
    // alone.
    const int64_t row_bytes = w.depth * sizeof(T), lead = min<int64_t>(kPrefetchBytes, row_bytes);
    if (sizeof(T) == 4 && count == 1 && row_bytes >= 8 * kPrefetchBytes) {
        for (int64_t first = 0; first < w.rows; first += 4)
            float_dots<4, 1, T>(sums, sums_step, w, first, x, x_step, nullptr);
        return;
    }
    if (kIsFallback || count <= 4)
        return for_count(count, [&](auto n) {
            constexpr int kCount = decltype(n)::value, kRows = kCount < 4 ? 4 : 3;
            const int64_t to_next = kRows * w.row_step - row_bytes;
            for (int64_t first = 0; first < w.rows; first += kRows)
                float_dots<kRows, kCount, T>(sums, sums_step, w, first, x, x_step, [=](int64_t at) {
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
                float_dots<3, decltype(n)::value, T>(sums + done * sums_step, sums_step, w, first,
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
    constexpr int64_t kStep = kLanes<float>, kColumns = 16;
    for (int i = 0; i < count; ++i)
        __builtin_memset(sums + i * sums_step, 0, w.rows * sizeof(float));
    for (int64_t first = 0; first < w.depth; first += kColumns) {
        const int64_t end = min(first + kColumns, w.depth);
        for (int done = 0; done < count; done += 4) {
            for_count(count - done, [&](auto n) {
                constexpr int kCount = decltype(n)::value;
                // kVectors whole spans from `span` on, or one of any kind.
                const auto add = [&](auto span, auto vectors) INFINIOP_INLINE_LAMBDA {
                    constexpr int kVectors = decltype(vectors)::value;
                    float *out = sums + done * sums_step;
                    Floats totals[kVectors][kCount];
                    over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
                        totals[v][i] = span.of(out + i * sums_step + v * kStep);
                    });
                    for (int64_t k = first; k < end; ++k) {
                        const auto *column =
                            reinterpret_cast<const T *>(w.data + k * w.column_step);
                        for (size_t line = 0; line < kVectors * kStep * sizeof(T); line += 64)
                            prefetch(column + span.at, kColumns * w.column_step + line);
                        over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
                            const auto *factors =
                                reinterpret_cast<const float *>(x + (done + i) * x_step);
                            totals[v][i] = mul_add(span.of(column + v * kStep), splat(factors[k]),
                                                   totals[v][i]);
                        });
                    }
                    over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
                        span.put(out + i * sums_step + v * kStep, totals[v][i]);
                    });
                };
                constexpr int kWide = kCount < 4 ? 4 : 2;
                int64_t at = 0;
                for (; at + kWide * kStep <= w.rows; at += kWide * kStep)
                    add(WholeSpan{at}, std::integral_constant<int, kWide>{});
                for (; at + kStep <= w.rows; at += kStep)
                    add(WholeSpan{at}, std::integral_constant<int, 1>{});
                if (at < w.rows) add(ShortSpan{at, w.rows - at}, std::integral_constant<int, 1>{});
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
