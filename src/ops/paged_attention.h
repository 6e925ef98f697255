#pragma once

#include "core/plan.h"

namespace infiniop {

// The three paged forms of attention. Without q_offsets, each sequence has one query.
struct PagedAttentionPlan : Plan {
    struct Args {
        void *out;
        const void *q, *k_cache, *v_cache, *tables, *lengths, *q_offsets, *slopes, *sinks;
    };
    struct Scoring {
        float scale, soft_cap = 0;
        size_t window = 0;
    };
    PagedAttentionPlan(Desc out, Desc q, Desc k_cache, Desc v_cache, Desc tables, Desc lengths,
                       Desc q_offsets, Desc slopes, Desc sinks, Scoring scoring,
                       bool needs_offsets);

    int64_t sequences() const { return lengths.shape[0]; }
    int64_t page() const { return k_cache.shape[2]; }

    // A backend calls these on what it reads for sequence r, before it writes anything.
    int64_t checked_offset(int64_t r, int64_t value, int64_t least) const;
    int64_t checked_length(int64_t r, int64_t value, int64_t tokens) const;
    int64_t checked_block(int64_t r, int64_t entry, int64_t value) const {
        if (uint64_t(value) >= uint64_t(k_cache.shape[0])) refuse_block(r, entry, value);
        return value;
    }

    Operand out, q, k_cache, v_cache, tables, lengths, q_offsets, slopes, sinks;
    float scale, soft_cap;
    int64_t capacity; // the most keys that a row of the tables can name
    int64_t window;   // the most that a query sees

private:
    [[noreturn]] void refuse_block(int64_t r, int64_t entry, int64_t value) const;
};

} // namespace infiniop
