#include "ops/kv_cache.h"

#include "ops/entry_points.h"

namespace infiniop {

Caching::Caching(Desc k_cache_desc, Desc v_cache_desc, Desc k_desc, Desc v_desc, Desc places_desc,
                 const char *places_name)
    : k_cache(output("k_cache", k_cache_desc)), v_cache(output("v_cache", v_cache_desc)),
      k(input("k", k_desc)), v(input("v", v_desc)), places(input(places_name, places_desc)) {
    for (const Operand *cache : {&k_cache, &v_cache}) {
        cache->require_dtype(kNarrowFloats);
        cache->require_rank(4);
    }
    v_cache.require_shape(k_cache.shape.without_last().with(v_cache.shape[3]), k_cache);
    k.require_dtype(kNarrowFloats);
    v.require_dtype_of(k);
    places.require_dtype(kIntegers);
}

PagedCachingPlan::PagedCachingPlan(Desc k_cache_desc, Desc v_cache_desc, Desc k_desc, Desc v_desc,
                                   Desc slots_desc)
    : Caching(k_cache_desc, v_cache_desc, k_desc, v_desc, slots_desc, "slots") {
    k.require_rank(3);
    k.require_shape({k.shape[0], k_cache.shape[1], k_cache.shape[3]}, k_cache);
    v.require_shape(k.shape.without_last().with(v_cache.shape[3]),
                    v.length(-1) == v_cache.shape[3] ? k : v_cache);
    places.require_shape({k.shape[0]}, k);
    require(slot_count() > 0 || places.empty(), kBadShape,
            "k_cache has shape {}, expected a row or more since slots is not empty", k_cache.shape);
}

void PagedCachingPlan::check_slot(int64_t token, int64_t value) const {
    // A large U64 only looks negative.
    require(value < 0 ? places.dtype != INFINI_DTYPE_U64 : value < slot_count(), kBadParam,
            "slots holds {} at position {}, expected one below {} since k_cache has shape {}",
            LoadedInteger{places.dtype, value}, token, slot_count(), k_cache.shape);
}

KvCachingPlan::KvCachingPlan(Desc k_cache_desc, Desc v_cache_desc, Desc k_desc, Desc v_desc,
                             Desc past_desc)
    : Caching(k_cache_desc, v_cache_desc, k_desc, v_desc, past_desc, "past") {
    k.require_rank(4);
    Dims shape = k_cache.shape;
    shape[2] = std::min(shape[2], k.shape[2]);
    k.require_shape(shape, k_cache);
    v.require_shape(shape.without_last().with(v_cache.shape[3]),
                    v.length(-1) == v_cache.shape[3] ? k : v_cache);
    places.require_shape({k.shape[0]}, k);
}

void KvCachingPlan::check_past(int64_t batch, int64_t value) const {
    require(
        value >= 0 && value <= most_past(), kBadParam,
        "past holds {} at position {}, expected 0 to {} since the caches have {} rows and k has "
        "shape {}",
        LoadedInteger{places.dtype, value}, batch, most_past(), k_cache.shape[2], k.shape);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreatePagedCachingDescriptor(infiniopHandle_t handle,
                                                    InfiniopDescriptor **desc, Desc k_cache,
                                                    Desc v_cache, Desc k, Desc v, Desc slots) {
    return create<PagedCachingPlan>("paged_caching", handle, desc, k_cache, v_cache, k, v, slots);
}
infiniStatus_t infiniopPagedCaching(InfiniopDescriptor *desc, void *workspace, size_t size,
                                    void *k_cache, void *v_cache, const void *k, const void *v,
                                    const void *slots, void *stream) {
    return run<PagedCachingPlan>("paged_caching", desc, workspace, size, stream, k_cache, v_cache,
                                 k, v, slots);
}

infiniStatus_t infiniopCreateKVCachingDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                 Desc k_cache, Desc v_cache, Desc k, Desc v,
                                                 Desc past) {
    return create<KvCachingPlan>("kv_caching", handle, desc, k_cache, v_cache, k, v, past);
}
infiniStatus_t infiniopKVCaching(InfiniopDescriptor *desc, void *workspace, size_t size,
                                 void *k_cache, void *v_cache, const void *k, const void *v,
                                 const void *past, void *stream) {
    return run<KvCachingPlan>("kv_caching", desc, workspace, size, stream, k_cache, v_cache, k, v,
                              past);
}
