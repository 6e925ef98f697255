/* Causal grouped-query attention for R sequences of any lengths, over a paged KV cache.
 *   out        [T, Hq, Dv]           F16, BF16 or F32; any strides
 *   q          [T, Hq, D]            out's type; any strides
 *   k_cache    [blocks, Hkv, P, D]   any of those types; a last stride of 1; Hkv divides Hq
 *   v_cache    [blocks, Hkv, P, Dv]  the same
 *   tables     [R, M]                any integer type, as have the next two
 *   lengths    [R]
 *   q_offsets  [R + 1]
 *   slopes     [Hq]                  F32, or NULL
 * Key j of sequence r lies in row j % P of block tables[r, j / P]. The sequence has lengths[r]
 * keys, which PagedCaching has stored, and the last n of them are those of its n queries. So its
 * query i has the position p = lengths[r] - n + i, and sees the keys up to p. Head h uses the keys
 * and values of head h / (Hq / Hkv), and gives key j the score scale q.k + slopes[h] (j - p), as
 * ALiBi does. Scores, weights and sums are F32, and are never all in memory.
 *
 * Each run reads the tables, lengths and offsets, so one descriptor or graph serves a batch as it
 * changes. A length of 0 is padding: its rows of out are zeros, as are those that no sequence owns.
 * The run is refused for a length outside [n, M P], for offsets that decrease or leave [0, T], and
 * for a table entry outside [0, blocks). Entries and rows that hold no key that a query sees are
 * never read, and may hold anything. Sequences may share blocks.
 *
 * A sequence's result depends, to the bit, on nothing but its own queries, keys and values. A value
 * that is not finite may make NaN of any query of that sequence in the same run. */
#ifndef INFINIOP_OPS_PAGED_ATTENTION_H
#define INFINIOP_OPS_PAGED_ATTENTION_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* Decode: T = R, and row r of q is the one query of sequence r. */
typedef struct InfiniopDescriptor *infiniopPagedAttentionDescriptor_t;
infiniStatus_t infiniopCreatePagedAttentionDescriptor(
    infiniopHandle_t handle, infiniopPagedAttentionDescriptor_t *desc,
    infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t q,
    infiniopTensorDescriptor_t k_cache, infiniopTensorDescriptor_t v_cache,
    infiniopTensorDescriptor_t tables, infiniopTensorDescriptor_t lengths,
    infiniopTensorDescriptor_t slopes, float scale);
infiniStatus_t infiniopPagedAttention(infiniopPagedAttentionDescriptor_t desc, void *workspace,
                                      size_t workspace_size, void *out, const void *q,
                                      const void *k_cache, const void *v_cache, const void *tables,
                                      const void *lengths, const void *slopes, void *stream);
infiniStatus_t infiniopGetPagedAttentionWorkspaceSize(infiniopPagedAttentionDescriptor_t desc,
                                                      size_t *size);
infiniStatus_t infiniopDestroyPagedAttentionDescriptor(infiniopPagedAttentionDescriptor_t desc);

/* Sequence r owns rows q_offsets[r] to q_offsets[r + 1] - 1 of q. That may be any number, so one
 * call can mix prefill and decode. */
typedef struct InfiniopDescriptor *infiniopPagedAttentionPrefillDescriptor_t;
infiniStatus_t infiniopCreatePagedAttentionPrefillDescriptor(
    infiniopHandle_t handle, infiniopPagedAttentionPrefillDescriptor_t *desc,
    infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t q,
    infiniopTensorDescriptor_t k_cache, infiniopTensorDescriptor_t v_cache,
    infiniopTensorDescriptor_t tables, infiniopTensorDescriptor_t lengths,
    infiniopTensorDescriptor_t q_offsets, infiniopTensorDescriptor_t slopes, float scale);
infiniStatus_t infiniopPagedAttentionPrefill(infiniopPagedAttentionPrefillDescriptor_t desc,
                                             void *workspace, size_t workspace_size, void *out,
                                             const void *q, const void *k_cache,
                                             const void *v_cache, const void *tables,
                                             const void *lengths, const void *q_offsets,
                                             const void *slopes, void *stream);
infiniStatus_t
infiniopGetPagedAttentionPrefillWorkspaceSize(infiniopPagedAttentionPrefillDescriptor_t desc,
                                              size_t *size);
infiniStatus_t
infiniopDestroyPagedAttentionPrefillDescriptor(infiniopPagedAttentionPrefillDescriptor_t desc);

/* PagedAttentionPrefill, or PagedAttention if q_offsets is NULL, with three more settings.
 *   sinks     F32 [Hq], or NULL: a further score for each head, whose value is 0
 *   soft_cap  above 0, it turns scale q.k into soft_cap tanh(scale q.k / soft_cap)
 *   window    above 0, a query sees only that many keys, of which its own is the last
 * The blocks that a window has passed are no longer read, so they can be given to others. */
infiniStatus_t infiniopCreatePagedAttentionExDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t out,
    infiniopTensorDescriptor_t q, infiniopTensorDescriptor_t k_cache,
    infiniopTensorDescriptor_t v_cache, infiniopTensorDescriptor_t tables,
    infiniopTensorDescriptor_t lengths, infiniopTensorDescriptor_t q_offsets,
    infiniopTensorDescriptor_t slopes, infiniopTensorDescriptor_t sinks, float scale,
    float soft_cap, size_t window);
infiniStatus_t infiniopPagedAttentionEx(infiniopOperatorDescriptor_t desc, void *workspace,
                                        size_t workspace_size, void *out, const void *q,
                                        const void *k_cache, const void *v_cache,
                                        const void *tables, const void *lengths,
                                        const void *q_offsets, const void *slopes,
                                        const void *sinks, void *stream);

INFINI_API_END

#endif
