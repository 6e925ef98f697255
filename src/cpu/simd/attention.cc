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

// Both products take kKeysAhead keys through all the heads before the next keys. Where a row of the
// cache holds every head, that reads it nearly in the order of memory.
//
// Calls tile(n, first, keys, head, row) for those `keys` and the constant n rows of queries.
template <class Tile>
INFINIOP_INLINE void for_tiles(const CacheRows &cache, int64_t rows, Tile tile) {
    const int64_t passes = (rows + kTileCount - 1) / kTileCount,
                  most = (rows + passes - 1) / passes;
    for (int first = 0; first < cache.count; first += kKeysAhead)
        for (int64_t head = 0; head < cache.heads; ++head)
            for (int64_t row = 0; row < rows; row += most)
                for_count(int(min(most, rows - row)), [&](auto n) INFINIOP_INLINE_LAMBDA {
                    tile(n, first, min(kKeysAhead, cache.count - first), head, row);
                });
}

template <class T>
void score_keys(float *scores, const CacheRows &keys, const std::byte *queries, int64_t head_step,
                int64_t row_step, int64_t rows) {
    for_tiles(keys, rows,
              [&](auto n, int first, int count, int64_t head, int64_t row) INFINIOP_INLINE_LAMBDA {
                  constexpr int kCount = decltype(n)::value, kRows = kDotRows<kCount>;
                  const int64_t offset = head * keys.head_step;
                  for (int key = first; key < first + count; key += kRows)
                      float_dots<kRows, kCount, T>(
                          scores + (head * rows + row) * kScoresStep + key, kScoresStep,
                          [&](int r) { return keys.rows[min(key + r, keys.count - 1)] + offset; },
                          keys.width, queries + head * head_step + row * row_step, row_step,
                          [&](int r, int64_t at) {
                              prefetch(keys.rows[key + r + kKeysAhead], offset + at);
                          });
              });
}

template <class T>
void mix_values(float *sums, int64_t sums_step, const CacheRows &values, const float *weights,
                int64_t rows) {
    for (int64_t row = 0; row < values.heads * rows; ++row)
        __builtin_memset(sums + row * sums_step, 0, values.width * sizeof(float));
    for_tiles(values, rows,
              [&](auto n, int first, int count, int64_t head, int64_t row) INFINIOP_INLINE_LAMBDA {
                  const std::byte *const *columns = values.rows + first;
                  const int64_t offset = head * values.head_step, at = head * rows + row;
                  add_columns<decltype(n)::value, T>(
                      sums + at * sums_step, sums_step, values.width,
                      [=](int64_t k) { return columns[k] + offset; }, count,
                      reinterpret_cast<const std::byte *>(weights + at * kScoresStep + first),
                      kScoresStep * sizeof(float),
                      [=](int64_t k, int64_t bytes) {
                          prefetch(columns[k + kKeysAhead], offset + bytes);
                      });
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
