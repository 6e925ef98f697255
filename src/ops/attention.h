#pragma once

#include "core/plan.h"

#include <optional>

namespace infiniop {

// Rules that every form of attention shares. The heads of `k` are its third axis from the end.
void require_head_groups(const Operand &k, int64_t query_heads);
void require_one_for_each_head(const Operand &optional, const Operand &q, int64_t query_heads);
void require_scoring(float scale, float soft_cap);

struct RopePlan : Plan {
    struct Args {
        void *y;
        const void *x, *pos, *sin, *cos;
    };
    RopePlan(Desc y, Desc x, Desc pos, Desc sin, Desc cos, int algo);

    Operand y, x, pos, sin, cos;
    bool adjacent; // whether a pair's two elements are neighbours
};

// The position is either fixed or a tensor.
struct AttentionPlan : Plan {
    struct Args {
        void *out;
        const void *q, *k, *v;
        void *k_cache, *v_cache;
        const void *pos;
    };
    AttentionPlan(Desc out, Desc q, Desc k, Desc v, Desc k_cache, Desc v_cache, Desc pos,
                  std::optional<size_t> fixed_pos);

    // A backend calls this on what `pos` holds, before it writes anything.
    int64_t checked_position(int64_t value) const;

    int64_t kv_heads() const { return k.shape[0]; }
    int64_t group() const { return q.shape[0] / kv_heads(); }
    int64_t tokens() const { return q.shape[1]; }
    int64_t width() const { return q.shape[2]; }
    int64_t capacity() const { return std::min(k_cache.shape[1], v_cache.shape[1]); }

    Operand out, q, k, v, k_cache, v_cache, pos;
    int64_t fixed_pos = 0;
};

struct FlashAttentionPlan : Plan {
    struct Args {
        void *out;
        const void *q, *k, *v, *mask, *sinks, *rows;
    };
    FlashAttentionPlan(Desc out, Desc q, Desc k, Desc v, Desc mask, Desc sinks, Desc rows,
                       float scale, float soft_cap);

    int64_t keys() const { return rows ? rows.shape[-1] : k.shape[-2]; }

    Operand out, q, k, v, mask, sinks, rows;
    float scale, soft_cap;
};

} // namespace infiniop
