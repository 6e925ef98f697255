#pragma once

#include "core/plan.h"

namespace infiniop {

// What the two operators share. `places` says where in the caches the tokens go.
struct Caching : Plan {
    struct Args {
        void *k_cache, *v_cache;
        const void *k, *v, *places;
    };
    Caching(Desc k_cache, Desc v_cache, Desc k, Desc v, Desc places, const char *places_name);

    Operand k_cache, v_cache, k, v, places;
};

struct PagedCachingPlan : Caching {
    using Caching::Args;
    PagedCachingPlan(Desc k_cache, Desc v_cache, Desc k, Desc v, Desc slots);

    int64_t slot_count() const { return k_cache.shape[0] * k_cache.shape[2]; }
    // A backend calls this on each slot, before it writes anything.
    void check_slot(int64_t token, int64_t value) const;
};

struct KvCachingPlan : Caching {
    using Caching::Args;
    KvCachingPlan(Desc k_cache, Desc v_cache, Desc k, Desc v, Desc past);

    int64_t most_past() const { return k_cache.shape[2] - k.shape[2]; }
    // A backend calls this for each batch, before it writes anything.
    void check_past(int64_t batch, int64_t value) const;
};

} // namespace infiniop
