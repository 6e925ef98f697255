/* Stores new keys and values in a KV cache. The rest of the cache is left as it is.
 *
 * k, v and the caches are F16, BF16 or F32, with any strides. k and v have one type, and each cache
 * may have another, to which they are rounded as by Cpy. So in an F16 cache a magnitude of 65,520
 * or more becomes infinite, and the queries that see it may give NaN. A model whose keys or values
 * grow so large needs a cache of BF16 or F32. */
#ifndef INFINIOP_OPS_KV_CACHE_H
#define INFINIOP_OPS_KV_CACHE_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* Token t goes to row slots[t] % P of block slots[t] / P.
 *   k_cache  [blocks, Hkv, P, D]
 *   v_cache  [blocks, Hkv, P, Dv]
 *   k        [T, Hkv, D]
 *   v        [T, Hkv, Dv]
 *   slots    [T]   any integer type
 * A negative slot is padding, and one past the last block refuses the run. Of tokens that share a
 * slot, the last stays. */
typedef struct InfiniopDescriptor *infiniopPagedCachingDescriptor_t;
infiniStatus_t infiniopCreatePagedCachingDescriptor(
    infiniopHandle_t handle, infiniopPagedCachingDescriptor_t *desc,
    infiniopTensorDescriptor_t k_cache, infiniopTensorDescriptor_t v_cache,
    infiniopTensorDescriptor_t k, infiniopTensorDescriptor_t v, infiniopTensorDescriptor_t slots);
infiniStatus_t infiniopPagedCaching(infiniopPagedCachingDescriptor_t desc, void *workspace,
                                    size_t workspace_size, void *k_cache, void *v_cache,
                                    const void *k, const void *v, const void *slots, void *stream);
infiniStatus_t infiniopGetPagedCachingWorkspaceSize(infiniopPagedCachingDescriptor_t desc,
                                                    size_t *size);
infiniStatus_t infiniopDestroyPagedCachingDescriptor(infiniopPagedCachingDescriptor_t desc);

/* The tokens of batch b go to its rows past[b] to past[b] + S - 1.
 *   k_cache  [B, Hkv, L, D]
 *   v_cache  [B, Hkv, L, Dv]
 *   k        [B, Hkv, S, D]
 *   v        [B, Hkv, S, Dv]
 *   past     [B]   any integer type; outside [0, L - S] it refuses the run */
typedef struct InfiniopDescriptor *infiniopKVCachingDescriptor_t;
infiniStatus_t
infiniopCreateKVCachingDescriptor(infiniopHandle_t handle, infiniopKVCachingDescriptor_t *desc,
                                  infiniopTensorDescriptor_t k_cache,
                                  infiniopTensorDescriptor_t v_cache, infiniopTensorDescriptor_t k,
                                  infiniopTensorDescriptor_t v, infiniopTensorDescriptor_t past);
infiniStatus_t infiniopKVCaching(infiniopKVCachingDescriptor_t desc, void *workspace,
                                 size_t workspace_size, void *k_cache, void *v_cache, const void *k,
                                 const void *v, const void *past, void *stream);
infiniStatus_t infiniopGetKVCachingWorkspaceSize(infiniopKVCachingDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyKVCachingDescriptor(infiniopKVCachingDescriptor_t desc);

INFINI_API_END

#endif
