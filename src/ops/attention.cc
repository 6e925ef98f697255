#include "ops/attention.h"

#include "ops/entry_points.h"

#include <cmath>

namespace infiniop {

void require_head_groups(const Operand &k, int64_t query_heads) {
    require(k.shape[-3] > 0 && query_heads % k.shape[-3] == 0, kBadShape,
            "{} has shape {}, expected a number of heads that divides the {} of q", k.name, k.shape,
            query_heads);
}

void require_one_for_each_head(const Operand &optional, const Operand &q, int64_t query_heads) {
    if (!optional) return;
    optional.require_dtype({INFINI_DTYPE_F32});
    optional.require_shape({query_heads}, q);
}

void require_scoring(float scale, float soft_cap) {
    require(std::isfinite(scale), kBadParam, "scale is {}, expected a finite value", scale);
    require(soft_cap >= 0 && std::isfinite(soft_cap), kBadParam,
            "soft_cap is {}, expected a finite value of 0 or more", soft_cap);
}

RopePlan::RopePlan(Desc y_desc, Desc x_desc, Desc pos_desc, Desc sin_desc, Desc cos_desc, int algo)
    : y(output("y", y_desc)), x(input("x", x_desc)), pos(input("pos", pos_desc)),
      sin(input("sin", sin_desc)), cos(input("cos", cos_desc)),
      adjacent(algo == INFINIOP_ROPE_ALGO_GPT_J) {
    require(adjacent || algo == INFINIOP_ROPE_ALGO_GPT_NEOX, kBadParam,
            "algo is {}, expected GPT_J or GPT_NEOX", algo);
    x.require_dtype(kFloats);
    x.require_rank(3, 4);
    require(x.shape[-1] % 2 == 0, kBadShape, "x has shape {}, expected an even last length",
            x.shape);
    y.require_like(x);
    pos.require_dtype(kIntegers);
    pos.require_shape(pos.rank() == 2 ? Dims{x.length(-4), x.shape[-3]} : Dims{x.shape[-3]}, x);
    sin.require_dtype_for(x, {INFINI_DTYPE_F16, INFINI_DTYPE_BF16}, {x.dtype, INFINI_DTYPE_F32});
    sin.require_rank(2);
    sin.require_shape({sin.shape[0], x.shape[-1] / 2}, x);
    cos.require_like(sin);
    // Staging a table would copy all of it, for the few rows that a call uses.
    sin.require_unit_last_stride();
    cos.require_unit_last_stride();
    allow_in_place(y, x);
}

AttentionPlan::AttentionPlan(Desc out_desc, Desc q_desc, Desc k_desc, Desc v_desc,
                             Desc k_cache_desc, Desc v_cache_desc, Desc pos_desc,
                             std::optional<size_t> fixed)
    : out(output("out", out_desc)), q(input("q", q_desc)), k(input("k", k_desc)),
      v(input("v", v_desc)), k_cache(output("k_cache", k_cache_desc)),
      v_cache(output("v_cache", v_cache_desc)),
      pos(input("pos", pos_desc, fixed ? kOptional : kRequired)) {
    q.require_dtype(kNarrowFloats);
    q.require_rank(3);
    k.require_dtype_of(q);
    k.require_rank(3);
    require_head_groups(k, q.shape[-3]);
    k.require_shape({kv_heads(), tokens(), width()}, q);
    v.require_like(k);
    out.require_dtype_of(q);
    out.require_shape({tokens(), q.shape[0], width()}, q);
    k_cache.require_dtype(kNarrowFloats);
    v_cache.require_dtype_of(k_cache);
    for (const Operand *cache : {&k_cache, &v_cache}) {
        cache->require_rank(3);
        cache->require_shape({kv_heads(), std::max(cache->shape[1], tokens()), width()}, k);
        cache->require_unit_last_stride();
    }
    if (fixed) {
        fixed_pos = checked_position(int64_t(*fixed));
    } else {
        pos.require_dtype(kIntegers);
        require(pos.count == 1, kBadShape, "pos has shape {}, expected one element", pos.shape);
    }
}

int64_t AttentionPlan::checked_position(int64_t value) const {
    if (value >= 0 && value <= capacity() - tokens()) return value;
    const LoadedInteger shown = {pos ? pos.dtype : INFINI_DTYPE_U64, value};
    fail(kBadParam, "pos is {}, expected 0 to {} since the caches have {} rows and q has shape {}",
         shown, capacity() - tokens(), capacity(), q.shape);
}

FlashAttentionPlan::FlashAttentionPlan(Desc out_desc, Desc q_desc, Desc k_desc, Desc v_desc,
                                       Desc mask_desc, Desc sinks_desc, Desc rows_desc,
                                       float given_scale, float cap)
    : out(output("out", out_desc)), q(input("q", q_desc)), k(input("k", k_desc)),
      v(input("v", v_desc)), mask(input("mask", mask_desc, kOptional)),
      sinks(input("sinks", sinks_desc, kOptional)), rows(input("rows", rows_desc, kOptional)),
      scale(given_scale), soft_cap(cap) {
    q.require_dtype(kNarrowFloats);
    q.require_rank(3, 4);
    for (const Operand *cache : {&k, &v}) {
        cache->require_dtype(kNarrowFloats);
        cache->require_rank(q.rank());
        cache->require_unit_last_stride();
    }
    require_head_groups(k, q.shape[-3]);
    Dims cached = q.shape;
    cached[-3] = k.shape[-3];
    cached[-2] = k.shape[-2];
    if (rows) {
        rows.require_dtype(kIntegers);
        rows.require_rank(q.rank() - 2);
        rows.require_shape(q.shape.without_last().without_last().without_last().with(keys()), q);
        require(k.length(-4) == 1, kBadShape,
                "k has shape {}, expected one batch since rows is given", k.shape);
        if (q.rank() == 4) cached[0] = 1;
    }
    k.require_shape(cached, q);
    v.require_shape(cached.without_last().with(v.shape[-1]), k);
    out.require_dtype_of(q);
    out.require_shape(q.shape.without_last().with(v.shape[-1]),
                      out.length(-1) == v.shape[-1] ? q : v);
    if (mask) {
        mask.require_dtype(kNarrowFloats);
        mask.require_rank(2, 4);
        const Operand &source = rows ? rows : k;
        const auto broadcasts = [&](int axis) {
            return mask.length(axis) == 1 || mask.length(axis) == q.length(axis);
        };
        require(
            broadcasts(-4) && broadcasts(-3) && mask.shape[-2] == q.shape[-2] &&
                mask.shape[-1] == keys(),
            kBadShape,
            "mask has shape {}, expected [1 or {}, 1 or {}, {}, {}] since q has shape {} and {} {}",
            mask.shape, q.length(-4), q.shape[-3], q.shape[-2], keys(), q.shape, source.name,
            source.shape);
    }
    require_one_for_each_head(sinks, q, q.shape[-3]);
    require_scoring(scale, soft_cap);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateRoPEDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                            Desc y, Desc x, Desc pos, Desc sin, Desc cos,
                                            infiniopRoPEAlgo_t algo) {
    return create<RopePlan>("rope", handle, desc, y, x, pos, sin, cos, int(algo));
}
infiniStatus_t infiniopRoPE(InfiniopDescriptor *desc, void *workspace, size_t size, void *y,
                            const void *x, const void *pos, const void *sin, const void *cos,
                            void *stream) {
    return run<RopePlan>("rope", desc, workspace, size, stream, y, x, pos, sin, cos);
}

infiniStatus_t infiniopCreateAttentionDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                 Desc out, Desc q, Desc k, Desc v, Desc k_cache,
                                                 Desc v_cache, size_t pos) {
    return create<AttentionPlan>("attention", handle, desc, out, q, k, v, k_cache, v_cache, Desc{},
                                 pos);
}
infiniStatus_t infiniopAttention(InfiniopDescriptor *desc, void *workspace, size_t size, void *out,
                                 const void *q, const void *k, const void *v, void *k_cache,
                                 void *v_cache, void *stream) {
    const void *no_pos = nullptr;
    return run<AttentionPlan>("attention", desc, workspace, size, stream, out, q, k, v, k_cache,
                              v_cache, no_pos);
}

infiniStatus_t infiniopCreateAttentionAtDescriptor(infiniopHandle_t handle,
                                                   InfiniopDescriptor **desc, Desc out, Desc q,
                                                   Desc k, Desc v, Desc k_cache, Desc v_cache,
                                                   Desc pos) {
    return create<AttentionPlan>("attention_at", handle, desc, out, q, k, v, k_cache, v_cache, pos,
                                 std::nullopt);
}
infiniStatus_t infiniopAttentionAt(InfiniopDescriptor *desc, void *workspace, size_t size,
                                   void *out, const void *q, const void *k, const void *v,
                                   void *k_cache, void *v_cache, const void *pos, void *stream) {
    return run<AttentionPlan>("attention_at", desc, workspace, size, stream, out, q, k, v, k_cache,
                              v_cache, pos);
}

infiniStatus_t infiniopCreateFlashAttnExtDescriptor(infiniopHandle_t handle,
                                                    InfiniopDescriptor **desc, Desc out, Desc q,
                                                    Desc k, Desc v, Desc mask, Desc sinks,
                                                    Desc rows, float scale, float soft_cap) {
    return create<FlashAttentionPlan>("flash_attention", handle, desc, out, q, k, v, mask, sinks,
                                      rows, scale, soft_cap);
}
infiniStatus_t infiniopFlashAttnExt(InfiniopDescriptor *desc, void *workspace, size_t size,
                                    void *out, const void *q, const void *k, const void *v,
                                    const void *mask, const void *sinks, const void *rows,
                                    void *stream) {
    return run<FlashAttentionPlan>("flash_attention", desc, workspace, size, stream, out, q, k, v,
                                   mask, sinks, rows);
}
