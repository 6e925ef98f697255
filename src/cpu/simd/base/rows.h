// Loops over dense runs of any length. A kernel is a function of a `span`, one vector's worth of
// the run; the last span may be short, and goes through the same code, so tails agree with bodies.
#pragma once

#include "cpu/simd/base/half.h"
#include "ops/functions.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

struct WholeSpan {
    template <class T>
    INFINIOP_INLINE auto of(const T *run) const {
        return load(run + at);
    }
    template <class T>
    INFINIOP_INLINE void put(T *run, Vec<RealOf<T>> v) const {
        const auto bits = narrow<T>(v);
        __builtin_memcpy(run + at, &bits, sizeof bits);
    }
    template <class V>
    INFINIOP_INLINE V keep(V v, V = V{}) const {
        return v;
    }
    // Loads as many doubles as a vector has floats.
    INFINIOP_INLINE Wide wide(const double *run) const {
        return {load(run + at), load(run + at + kLanes<double>)};
    }

    int64_t at;
};

// Lanes past `count` load as 0, and `keep` replaces them.
struct ShortSpan {
    template <class T>
    INFINIOP_INLINE auto of(const T *run) const {
        return load_partial(run + at, count);
    }
    template <class T>
    INFINIOP_INLINE void put(T *run, Vec<RealOf<T>> v) const {
        const auto bits = narrow<T>(v);
        __builtin_memcpy(run + at, &bits, count * sizeof(T));
    }
    template <class V>
    INFINIOP_INLINE V keep(V v, V others = V{}) const {
        return lane_indices<MaskOf<V>>() < LaneOf<MaskOf<V>>(count) ? v : others;
    }
    INFINIOP_INLINE Wide wide(const double *run) const {
        Wide lanes = {};
        __builtin_memcpy(&lanes, run + at, count * sizeof(double));
        return lanes;
    }

    int64_t at, count;
};

// Calls body(span) over a run of `count` values that are computed in Real.
template <class Real, class Body>
INFINIOP_INLINE void for_spans(int64_t count, Body body) {
    int64_t at = 0;
    for (; at + kLanes<Real> <= count; at += kLanes<Real>)
        body(WholeSpan{at});
    if (at < count) body(ShortSpan{at, count - at});
}

// Asks for the line `bytes` past `base`, which need not exist.
INFINIOP_INLINE void prefetch(const void *base, int64_t bytes) {
    __builtin_prefetch(reinterpret_cast<const void *>(uintptr_t(base) + bytes));
}

// Writes past the cache, where the processor can. `to` is aligned to the vector's size.
template <class V>
INFINIOP_INLINE void store_non_temporal(void *to, V v) {
#ifdef __AVX2__
    if constexpr (sizeof v == 16) _mm_stream_si128(static_cast<__m128i *>(to), __m128i(v));
    if constexpr (sizeof v == 32) _mm256_stream_si256(static_cast<__m256i *>(to), __m256i(v));
#ifdef __AVX512F__
    if constexpr (sizeof v == 64) _mm512_stream_si512(static_cast<__m512i *>(to), __m512i(v));
#endif
#else
    __builtin_memcpy(to, &v, sizeof v);
#endif
}

// Takes a copy of `compute`. Given its address, the compiler would have to reload what it captured
// after every store of the loops below.
template <class T, class Compute>
[[gnu::noinline]] void generate_short(T *out, ShortSpan span, Compute compute) {
    span.put(out, compute(span));
}

// out[span] = compute(span), narrowed to out's type. Unrolling pays only if that is a few
// instructions, and else only lengthens the build.
template <Cost kCost = Cost::kCheap, class T, class Compute>
INFINIOP_INLINE void generate(T *out, int64_t count, bool non_temporal, Compute compute) {
    constexpr int64_t kStep = kLanes<RealOf<T>>, kLine = 64 / sizeof(T);
    int64_t at = 0;
    // Only whole cache lines gain from non-temporal stores, and a short run is mostly edges.
    if (!kIsFallback && non_temporal && count >= 16 * kLine) {
        const int64_t lead = -uintptr_t(out) % 64 / sizeof(T);
        for (; at < lead; at += min(kStep, lead - at))
            generate_short(out, {at, min(kStep, lead - at)}, compute);
        for (const int64_t end = at + (count - at) / kLine * kLine; at < end; at += kStep)
            store_non_temporal(out + at, narrow<T>(compute(WholeSpan{at})));
    }
    if constexpr (kCost == Cost::kCheap) {
        INFINIOP_UNROLL_BY(2)
        for (; at + kStep <= count; at += kStep)
            WholeSpan{at}.put(out, compute(WholeSpan{at}));
    } else {
        for (; at + kStep <= count; at += kStep)
            WholeSpan{at}.put(out, compute(WholeSpan{at}));
    }
    if (at < count) generate_short(out, {at, count - at}, compute);
}

template <int kCount>
struct Sums {
    double values[kCount];
};

// kCount sums over a run. add(span, sums) adds a span's terms to the vectors sums[0], sums[1], ...
template <class Real, int kCount, class Add>
INFINIOP_INLINE Sums<kCount> accumulate(int64_t count, Add add) {
    // Four chains hide an addition's latency. Each lane takes 16 terms before its sum moves to F64.
    constexpr int64_t kStep = kLanes<Real>, kChains = 4, kRun = 16 * kChains * kStep;
    Vec<double> totals[kCount] = {};
    for (int64_t at = 0; at < count;) {
        Vec<Real> chains[kChains][kCount] = {};
        const int64_t end = min(at + kRun, count);
        for (; at + kChains * kStep <= end; at += kChains * kStep) {
            INFINIOP_UNROLL
            for (int chain = 0; chain < kChains; ++chain)
                add(WholeSpan{at + chain * kStep}, chains[chain]);
        }
        for (; at + kStep <= end; at += kStep)
            add(WholeSpan{at}, chains[0]);
        if (at < end) add(ShortSpan{at, end - at}, chains[1]);
        at = end;
        INFINIOP_UNROLL
        for (int i = 0; i < kCount; ++i)
            totals[i] +=
                fold_to_double((chains[0][i] + chains[1][i]) + (chains[2][i] + chains[3][i]));
    }
    Sums<kCount> sums;
    INFINIOP_UNROLL
    for (int i = 0; i < kCount; ++i)
        sums.values[i] = reduce_sum(totals[i]);
    return sums;
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
