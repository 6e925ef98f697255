#include "ops/paged_attention.h"

#include "ops/attention.h"
#include "ops/entry_points.h"

namespace infiniop {

PagedAttentionPlan::PagedAttentionPlan(Desc out_desc, Desc q_desc, Desc k_cache_desc,
                                       Desc v_cache_desc, Desc tables_desc, Desc lengths_desc,
                                       Desc offsets_desc, Desc slopes_desc, Desc sinks_desc,
                                       Scoring scoring, bool needs_offsets)
    : out(output("out", out_desc)), q(input("q", q_desc)), k_cache(input("k_cache", k_cache_desc)),
      v_cache(input("v_cache", v_cache_desc)), tables(input("tables", tables_desc)),
      lengths(input("lengths", lengths_desc)),
      q_offsets(input("q_offsets", offsets_desc, needs_offsets ? kRequired : kOptional)),
      slopes(input("slopes", slopes_desc, kOptional)), sinks(input("sinks", sinks_desc, kOptional)),
      scale(scoring.scale), soft_cap(scoring.soft_cap) {
    q.require_dtype(kNarrowFloats);
    q.require_rank(3);
    for (const Operand *cache : {&k_cache, &v_cache}) {
        cache->require_dtype(kNarrowFloats);
        cache->require_rank(4);
        cache->require_unit_last_stride();
    }
    require_head_groups(k_cache, q.shape[1]);
    k_cache.require_shape(k_cache.shape.without_last().with(q.shape[2]), q);
    v_cache.require_shape(k_cache.shape.without_last().with(v_cache.shape[3]), k_cache);
    out.require_dtype_of(q);
    out.require_shape(q.shape.without_last().with(v_cache.shape[3]),
                      out.length(-1) == v_cache.shape[3] ? q : v_cache);

    lengths.require_dtype(kIntegers);
    lengths.require_rank(1);
    if (q_offsets) {
        q_offsets.require_dtype(kIntegers);
        q_offsets.require_shape({sequences() + 1}, lengths);
    } else {
        lengths.require_shape({q.shape[0]}, q);
    }
    tables.require_dtype(kIntegers);
    tables.require_rank(2);
    tables.require_shape({sequences(), tables.shape[1]}, lengths);
    require(page() == 0 || tables.shape[1] <= INFINIOP_MAX_EXTENT / page(), kBadShape,
            "tables has shape {}, expected rows that name at most 2^56 keys in blocks of {}",
            tables.shape, page());
    capacity = tables.shape[1] * page();
    window = scoring.window ? int64_t(std::min(scoring.window, size_t(capacity))) : capacity;

    require_one_for_each_head(slopes, q, q.shape[1]);
    require_one_for_each_head(sinks, q, q.shape[1]);
    require_scoring(scale, soft_cap);
}

int64_t PagedAttentionPlan::checked_offset(int64_t r, int64_t value, int64_t least) const {
    require(value >= least && value <= q.shape[0], kBadParam,
            "q_offsets holds {} at position {}, expected {} to {} since offsets do not decrease "
            "and q has shape {}",
            LoadedInteger{q_offsets.dtype, value}, r, least, q.shape[0], q.shape);
    return value;
}

int64_t PagedAttentionPlan::checked_length(int64_t r, int64_t value, int64_t tokens) const {
    require(value >= 0 && value <= capacity, kBadParam,
            "lengths holds {} at position {}, expected 0 to {} since tables has shape {} and a "
            "block has {} rows",
            LoadedInteger{lengths.dtype, value}, r, capacity, tables.shape, page());
    require(value == 0 || value >= tokens, kBadParam,
            "lengths holds {} at position {}, expected it to count that sequence's {} new tokens",
            value, r, tokens);
    return value;
}

void PagedAttentionPlan::refuse_block(int64_t r, int64_t entry, int64_t value) const {
    fail(kBadParam, "tables holds {} at [{}, {}], expected a block in [0, {})",
         LoadedInteger{tables.dtype, value}, r, entry, k_cache.shape[0]);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreatePagedAttentionDescriptor(infiniopHandle_t handle,
                                                      InfiniopDescriptor **desc, Desc out, Desc q,
                                                      Desc k_cache, Desc v_cache, Desc tables,
                                                      Desc lengths, Desc slopes, float scale) {
    return create<PagedAttentionPlan>("paged_attention", handle, desc, out, q, k_cache, v_cache,
                                      tables, lengths, Desc{}, slopes, Desc{},
                                      PagedAttentionPlan::Scoring{scale}, false);
}
infiniStatus_t infiniopPagedAttention(InfiniopDescriptor *desc, void *workspace, size_t size,
                                      void *out, const void *q, const void *k_cache,
                                      const void *v_cache, const void *tables, const void *lengths,
                                      const void *slopes, void *stream) {
    const void *none = nullptr;
    return run<PagedAttentionPlan>("paged_attention", desc, workspace, size, stream, out, q,
                                   k_cache, v_cache, tables, lengths, none, slopes, none);
}

infiniStatus_t infiniopCreatePagedAttentionPrefillDescriptor(
    infiniopHandle_t handle, InfiniopDescriptor **desc, Desc out, Desc q, Desc k_cache,
    Desc v_cache, Desc tables, Desc lengths, Desc q_offsets, Desc slopes, float scale) {
    return create<PagedAttentionPlan>("paged_attention_prefill", handle, desc, out, q, k_cache,
                                      v_cache, tables, lengths, q_offsets, slopes, Desc{},
                                      PagedAttentionPlan::Scoring{scale}, true);
}
infiniStatus_t infiniopPagedAttentionPrefill(InfiniopDescriptor *desc, void *workspace, size_t size,
                                             void *out, const void *q, const void *k_cache,
                                             const void *v_cache, const void *tables,
                                             const void *lengths, const void *q_offsets,
                                             const void *slopes, void *stream) {
    const void *none = nullptr;
    return run<PagedAttentionPlan>("paged_attention_prefill", desc, workspace, size, stream, out, q,
                                   k_cache, v_cache, tables, lengths, q_offsets, slopes, none);
}

infiniStatus_t infiniopCreatePagedAttentionExDescriptor(infiniopHandle_t handle,
                                                        InfiniopDescriptor **desc, Desc out, Desc q,
                                                        Desc k_cache, Desc v_cache, Desc tables,
                                                        Desc lengths, Desc q_offsets, Desc slopes,
                                                        Desc sinks, float scale, float soft_cap,
                                                        size_t window) {
    return create<PagedAttentionPlan>("paged_attention_ex", handle, desc, out, q, k_cache, v_cache,
                                      tables, lengths, q_offsets, slopes, sinks,
                                      PagedAttentionPlan::Scoring{scale, soft_cap, window}, false);
}
infiniStatus_t infiniopPagedAttentionEx(InfiniopDescriptor *desc, void *workspace, size_t size,
                                        void *out, const void *q, const void *k_cache,
                                        const void *v_cache, const void *tables,
                                        const void *lengths, const void *q_offsets,
                                        const void *slopes, const void *sinks, void *stream) {
    return run<PagedAttentionPlan>("paged_attention_ex", desc, workspace, size, stream, out, q,
                                   k_cache, v_cache, tables, lengths, q_offsets, slopes, sinks);
}
