// Attention's masks, and the two products of its split-K decode. Its softmax is in softmax.cc.
#include "cpu/ops/attention_kernels.h"
#include "cpu/simd/base/compress.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/matmul/float_tiles.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

template <class T>
Sight scan_mask(uint64_t *bits, const void *row, int64_t keys) {
    const T *mask = static_cast<const T *>(row);
    const Floats hidden = splat(-kInfinity<float>);
    Sight sight = {};
    MaskOf<Floats> biased = {};
    for (int64_t first = 0; first < keys; first += 64) {
        uint64_t seen = 0;
        const auto scan = [&](auto span) INFINIOP_INLINE_LAMBDA {
            const Floats terms = span.keep(span.of(mask + first), hidden);
            biased |= (terms != 0) & (terms != hidden);
            seen |= uint64_t(lanes_at_least(hidden, terms) ^ ((1u << kLanes<float>)-1)) << span.at;
        };
        if (keys - first >= 64)
            for_spans<float>(64, scan);
        else
            for_spans<float>(keys - first, scan);
        bits[first / 64] = seen;
        if (!seen) continue;
        if (!sight.count) sight.begin = first + __builtin_ctzll(seen);
        sight.end = first + 64 - __builtin_clzll(seen);
        sight.count += __builtin_popcountll(seen);
    }
    sight.biased = any(biased);
    return sight;
}

void adjust_scores(float *scores, const float *bias, int64_t count, float scale, float soft_cap) {
    generate<Cost::kCostly>(scores, count, false, [=](auto span) INFINIOP_INLINE_LAMBDA {
        Floats score = span.of(scores) * scale;
        if (soft_cap != 0) score = soft_cap * tanh(score / soft_cap);
        return bias ? score + span.of(bias) : score;
    });
}

// Calls pass(n, first, keys, head, row) for some keys of one head, and the constant n rows of
// queries from `row`.
template <class Pass>
INFINIOP_INLINE void for_groups(const CacheRows &cache, int64_t rows, Pass pass) {
    constexpr int kGroup = CacheRows::kGroup;
    for (int first = 0; first < cache.count; first += kGroup)
        for (int64_t head = 0; head < cache.heads; ++head)
            for_passes(rows, [&](auto n, int64_t row) INFINIOP_INLINE_LAMBDA {
                pass(n, first, min(kGroup, cache.count - first), head, row);
            });
}

// The passes over the same keys divide their readahead: each moves it this far for a line it reads.
INFINIOP_INLINE int share_of_line(int64_t rows) { return int(63 / passes_for(rows) + 1); }

// Some rows of the cache, at one head.
struct HeadRows {
    const std::byte *const *rows;
    int64_t offset, count, width;
};

template <int kCount, class T>
[[gnu::noinline]] void score_pass(float *scores, HeadRows keys, const float *queries,
                                  Readahead &shared, int share) {
    constexpr int kKeys = kTileWeights<kCount>;
    Readahead ahead = shared;
    const auto fetch = [&]() INFINIOP_INLINE_LAMBDA {
        INFINIOP_UNROLL
        for (int line = 0; line < kKeys; ++line)
            ahead.advance(share);
    };
    for (int64_t key = 0; key < keys.count; key += kKeys)
        float_dots<kKeys, kCount, T>(
            scores + key, kScoresStep, [&](int r) { return keys.rows[key + r] + keys.offset; },
            keys.width, reinterpret_cast<const std::byte *>(queries), keys.width * sizeof(float),
            fetch);
    shared = ahead;
}

template <class T>
void score_keys(float *scores, const CacheRows &keys, const float *queries, int64_t rows,
                Readahead &ahead) {
    const int share = share_of_line(rows);
    for_groups(keys, rows, [&](auto n, int first, int count, int64_t head, int64_t row) {
        const int64_t at = head * rows + row;
        score_pass<decltype(n)::value, T>(
            scores + at * kScoresStep + first,
            {keys.rows + first, head * keys.head_step, count, keys.width},
            queries + at * keys.width, ahead, share);
    });
}

template <int kCount, class T>
[[gnu::noinline]] void mix_pass(float *sums, int64_t sums_step, HeadRows values,
                                const float *weights, Readahead &shared, int share) {
    Readahead ahead = shared;
    add_columns<kCount, T>(
        sums, sums_step, values.width, [&](int64_t k) { return values.rows[k] + values.offset; },
        values.count, reinterpret_cast<const std::byte *>(weights), kScoresStep * sizeof(float),
        [&](int64_t, int64_t, int bytes)
            INFINIOP_INLINE_LAMBDA { ahead.advance(bytes * share / 64); });
    shared = ahead;
}

template <class T>
void mix_values(float *sums, int64_t sums_step, const CacheRows &values, const float *weights,
                int64_t rows, Readahead &ahead) {
    for (int64_t row = 0; row < values.heads * rows; ++row)
        __builtin_memset(sums + row * sums_step, 0, values.width * sizeof(float));
    const int share = share_of_line(rows);
    for_groups(values, rows, [&](auto n, int first, int count, int64_t head, int64_t row) {
        const int64_t at = head * rows + row;
        mix_pass<decltype(n)::value, T>(
            sums + at * sums_step, sums_step,
            {values.rows + first, head * values.head_step, count, values.width},
            weights + at * kScoresStep + first, ahead, share);
    });
}

AttentionKernels::ForType attention_loops(infiniDtype_t dtype) {
    const auto body = [](auto tag) -> AttentionKernels::ForType {
        using T = TypeOf<decltype(tag)>;
        return {scan_mask<T>, score_keys<T>, mix_values<T>};
    };
    switch (dtype) {
        INFINIOP_NARROW_FLOATS(INFINIOP_DISPATCH)
    default: no_kernel_for(dtype);
    }
}

} // namespace

const AttentionKernels attention_kernels = {attention_loops, adjust_scores};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
