// The register tiles of float products with a few rows of x, which GEMV and attention share. Each
// takes its weights through a function from an index to an address, so they may lie anywhere.
//
// A lambda that only prefetches must be INFINIOP_INLINE_LAMBDA, or GCC drops it as having no
// effect.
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

// total += a * b, in place. Left to choose the form and the order of these, GCC moves a full tile's
// sums from register to register, and spills some.
INFINIOP_INLINE void add_product(Floats &total, Floats a, Floats b) {
#ifdef __FMA__
    Floats sum = total;
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    total = sum;
#else
    total = mul_add(a, b, total);
#endif
}

// totals[r][c] += left(r) * right(c). The side with fewer vectors is held in registers while the
// other passes through one, so a tile of 3 by 4 just fits in 16.
template <int kRows, int kColumns, class Left, class Right>
INFINIOP_INLINE void add_products(Left left, Right right, Floats (&totals)[kRows][kColumns]) {
    constexpr bool kHoldsLeft = kRows < kColumns;
    constexpr int kHeld = kHoldsLeft ? kRows : kColumns, kPassing = kRows + kColumns - kHeld;
    Floats held[kHeld], passing;
    INFINIOP_UNROLL
    for (int h = 0; h < kHeld; ++h)
        held[h] = kHoldsLeft ? left(h) : right(h);
    over_tile<kPassing, kHeld>([&](int p, int h) INFINIOP_INLINE_LAMBDA {
        if (h == 0) passing = kHoldsLeft ? right(p) : left(p);
        Floats &total = kHoldsLeft ? totals[h][p] : totals[p][h];
        add_product(total, held[h], passing);
    });
}

// Calls pass(n, first) for `count` rows of x, in the fewest passes, of a constant n rows each.
template <class Pass>
INFINIOP_INLINE void for_passes(int64_t count, Pass pass) {
    // Passes of 3 fill a tile too, so 5, 6 and 9 rows are not cut after each 4.
    for (int64_t first = 0, left = count; left > 0; left = count - first)
        for_count(left == 5 || left == 6 || left == 9 ? 3 : int(min<int64_t>(left, 4)),
                  [&](auto n) INFINIOP_INLINE_LAMBDA {
                      pass(n, first);
                      first += decltype(n)::value;
                  });
}
INFINIOP_INLINE int64_t passes_for(int64_t count) { return (count + kTileCount - 1) / kTileCount; }

// The vectors of weights in a tile. Twelve sums leave four of sixteen registers for the factors,
// and hide the latency of their additions, which eight do not quite on Zen 3.
template <int kCount>
constexpr int kTileWeights = kCount < 4 ? 4 : 3;

// sums[i * sums_step + r] = row(r) . x[i], and 0 up to r = 3. Each sum is a single chain, so it is
// the same whichever rows it is computed beside. fetch() is called before each cache line's worth
// of the rows, to prefetch.
template <int kRows, int kCount, class T, class Row, class Fetch>
INFINIOP_INLINE void float_dots(float *sums, int64_t sums_step, Row row, int64_t depth,
                                const std::byte *x, int64_t x_step, Fetch fetch) {
    static_assert(kRows <= 4);
    constexpr int kStep = kLanes<float>, kLine = 64 / sizeof(T);
    const T *rows[kRows];
    INFINIOP_UNROLL
    for (int r = 0; r < kRows; ++r)
        rows[r] = reinterpret_cast<const T *>(row(r));
    Floats totals[kRows][kCount] = {};
    const auto add = [&](auto span) INFINIOP_INLINE_LAMBDA {
        add_products<kRows, kCount>([&](int r) INFINIOP_INLINE_LAMBDA { return span.of(rows[r]); },
                                    [&](int i) INFINIOP_INLINE_LAMBDA {
                                        return span.of(
                                            reinterpret_cast<const float *>(x + i * x_step));
                                    },
                                    totals);
    };
    int64_t at = 0;
    for (; at + kLine <= depth; at += kLine) {
        fetch();
        INFINIOP_UNROLL
        for (int i = 0; i < kLine; i += kStep)
            add(WholeSpan{at + i});
    }
    for (; at + kStep <= depth; at += kStep)
        add(WholeSpan{at});
    if (at < depth) add(ShortSpan{at, depth - at});
    INFINIOP_UNROLL
    for (int i = 0; i < kCount; ++i) {
        const auto total = [&](int r) { return r < kRows ? totals[r][i] : Floats{}; };
        const auto four =
            sum_pieces(fold_pair(fold_pair(total(0), total(1)), fold_pair(total(2), total(3))));
        __builtin_memcpy(sums + i * sums_step, &four, sizeof four);
    }
}

// Adds x[i][k] * column(k) to the `length` sums at sums + i * sums_step, for each k below `depth`
// in turn. fetch(k, at, bytes) is called for each part of a column, of up to a cache line, to
// prefetch.
template <int kCount, class T, class Column, class Fetch>
INFINIOP_INLINE void add_columns(float *sums, int64_t sums_step, int64_t length, Column column,
                                 int64_t depth, const std::byte *x, int64_t x_step, Fetch fetch) {
    constexpr int64_t kStep = kLanes<float>;
    // kVectors whole spans from `span` on, or one of any kind.
    const auto add = [&](auto span, auto vectors) INFINIOP_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        Floats totals[kVectors][kCount];
        over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
            totals[v][i] = in_register(span.of(sums + i * sums_step + v * kStep));
        });
        for (int64_t k = 0; k < depth; ++k) {
            const auto *weights = reinterpret_cast<const T *>(column(k));
            constexpr int kBytes = kVectors * kStep * sizeof(T);
            INFINIOP_UNROLL
            for (int line = 0; line < kBytes; line += 64)
                fetch(k, span.at * sizeof(T) + line, min(kBytes - line, 64));
            add_products<kVectors, kCount>(
                [&](int v) INFINIOP_INLINE_LAMBDA { return span.of(weights + v * kStep); },
                [&](int i) INFINIOP_INLINE_LAMBDA {
                    return splat(reinterpret_cast<const float *>(x + i * x_step)[k]);
                },
                totals);
        }
        over_tile<kVectors, kCount>([&](int v, int i) INFINIOP_INLINE_LAMBDA {
            span.put(sums + i * sums_step + v * kStep, in_register(totals[v][i]));
        });
    };
    constexpr int kWide = kTileWeights<kCount>;
    int64_t at = 0;
    for (; at + kWide * kStep <= length; at += kWide * kStep)
        add(WholeSpan{at}, std::integral_constant<int, kWide>{});
    if (kWide == 3 && at + 2 * kStep <= length) { // of a head of 64, or of 128 with AVX-512
        add(WholeSpan{at}, std::integral_constant<int, 2>{});
        at += 2 * kStep;
    }
    for (; at + kStep <= length; at += kStep)
        add(WholeSpan{at}, std::integral_constant<int, 1>{});
    if (at < length) add(ShortSpan{at, length - at}, std::integral_constant<int, 1>{});
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
