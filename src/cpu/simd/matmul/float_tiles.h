// The register tiles of float products with a few rows of x, which GEMV and attention share. Each
// takes its weights through a function from an index to an address, so they may lie anywhere.
#pragma once

#include "cpu/simd/base/math.h"
#include "cpu/simd/base/pieces.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The most rows of x in a tile.
constexpr int kTileCount = kIsFallback ? 1 : 4;

// Calls body(n), where the constant n is the count of rows of x, or kMost if that is less.
template <int kMost = kTileCount, class Body>
INFINIOP_INLINE void for_count(int count, Body body) {
    if constexpr (kMost > 1)
        if (count < kMost) return for_count<kMost - 1>(count, body);
    body(std::integral_constant<int, kMost>{});
}

// Twelve sums leave four of sixteen registers for the factors.
template <int kCount>
constexpr int kDotRows = kCount < 4 ? 4 : 3;

// sums[i * sums_step + r] = row(r) . x[i], and further sums up to a multiple of 4. Each is a single
// chain, so it is the same whichever rows it is computed beside. fetch(r, bytes) is called before
// each cache line's worth of a row, to prefetch.
template <int kRows, int kCount, class T, class Row, class Fetch>
INFINIOP_INLINE void float_dots(float *sums, int64_t sums_step, Row row, int64_t depth,
                                const std::byte *x, int64_t x_step, Fetch fetch) {
    constexpr int kStep = kLanes<float>, kLine = 64 / sizeof(T);
    const T *rows[kRows];
    INFINIOP_UNROLL
    for (int r = 0; r < kRows; ++r)
        rows[r] = reinterpret_cast<const T *>(row(r));
    Floats totals[kRows][kCount] = {};
    const auto add = [&](auto span) INFINIOP_INLINE_LAMBDA {
        Floats weights[kRows];
        INFINIOP_UNROLL
        for (int r = 0; r < kRows; ++r)
            weights[r] = span.of(rows[r]);
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i) {
            const Floats values =
                in_register(span.of(reinterpret_cast<const float *>(x + i * x_step)));
            INFINIOP_UNROLL
            for (int r = 0; r < kRows; ++r)
                totals[r][i] = mul_add(weights[r], values, totals[r][i]);
        }
    };
    int64_t at = 0;
    for (; at + kLine <= depth; at += kLine) {
        INFINIOP_UNROLL
        for (int r = 0; r < kRows; ++r)
            fetch(r, at * int64_t(sizeof(T)));
        INFINIOP_UNROLL
        for (int i = 0; i < kLine; i += kStep)
            add(WholeSpan{at + i});
    }
    for (; at + kStep <= depth; at += kStep)
        add(WholeSpan{at});
    if (at < depth) add(ShortSpan{at, depth - at});
    INFINIOP_UNROLL
    for (int i = 0; i < kCount; ++i) {
        INFINIOP_UNROLL
        for (int r = 0; r < kRows; r += 4) {
            const auto total = [&](int of) { return of < kRows ? totals[of][i] : Floats{}; };
            const auto four = sum_pieces(fold_pair(fold_pair(total(r), total(r + 1)),
                                                   fold_pair(total(r + 2), total(r + 3))));
            __builtin_memcpy(sums + i * sums_step + r, &four, sizeof four);
        }
    }
}

// Adds x[i][k] * column(k) to the `length` sums at sums + i * sums_step, for each k below `depth`
// in turn. fetch(k, bytes) is called for each cache line's worth of a column, to prefetch.
template <int kCount, class T, class Column, class Fetch>
INFINIOP_INLINE void add_columns(float *sums, int64_t sums_step, int64_t length, Column column,
                                 int64_t depth, const std::byte *x, int64_t x_step, Fetch fetch) {
    constexpr int64_t kStep = kLanes<float>;
    // kVectors whole spans from `span` on, or one of any kind.
    const auto add = [&](auto span, auto vectors) INFINIOP_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        Floats totals[kVectors][kCount];
        over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
            totals[v][i] = span.of(sums + i * sums_step + v * kStep);
        });
        for (int64_t k = 0; k < depth; ++k) {
            const auto *weights = reinterpret_cast<const T *>(column(k));
            for (size_t line = 0; line < kVectors * kStep * sizeof(T); line += 64)
                fetch(k, span.at * sizeof(T) + line);
            over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
                const auto *factors = reinterpret_cast<const float *>(x + i * x_step);
                totals[v][i] =
                    mul_add(span.of(weights + v * kStep), splat(factors[k]), totals[v][i]);
            });
        }
        over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
            span.put(sums + i * sums_step + v * kStep, totals[v][i]);
        });
    };
    constexpr int kWide = kCount < 4 ? 4 : 2;
    int64_t at = 0;
    for (; at + kWide * kStep <= length; at += kWide * kStep)
        add(WholeSpan{at}, std::integral_constant<int, kWide>{});
    for (; at + kStep <= length; at += kStep)
        add(WholeSpan{at}, std::integral_constant<int, 1>{});
    if (at < length) add(ShortSpan{at, length - at}, std::integral_constant<int, 1>{});
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
