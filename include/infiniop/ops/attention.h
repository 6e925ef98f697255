/* Rotary position embedding, and grouped-query attention: over a KV cache, or under a mask. */
#ifndef INFINIOP_OPS_ATTENTION_H
#define INFINIOP_OPS_ATTENTION_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* Which two elements of a head make pair i. */
typedef enum INFINI_ANY_INT {
    INFINIOP_ROPE_ALGO_GPT_J = 0,    /* 2i and 2i + 1 */
    INFINIOP_ROPE_ALGO_GPT_NEOX = 1, /* i and i + D / 2 */
    INFINIOP_ROPE_ALGO_COUNT = 2
} infiniopRoPEAlgo_t;

/* Pair i of each head, (u, v), becomes (u c - v s, u s + v c), with s = sin[pos, i] and c likewise.
 *   y, x      [S, H, D] or [B, S, H, D]   a float type; D is even; any strides; y may be x
 *   pos       [S] or [B, S]               any integer type; outside [0, L) it refuses the run
 *   sin, cos  [L, D / 2]                  x's type, or F32 if that is narrower; a last stride of 1
 * Within 1 ulp + EPS times the sum of the two products' magnitudes. */
typedef struct InfiniopDescriptor *infiniopRoPEDescriptor_t;
infiniStatus_t
infiniopCreateRoPEDescriptor(infiniopHandle_t handle, infiniopRoPEDescriptor_t *desc,
                             infiniopTensorDescriptor_t y, infiniopTensorDescriptor_t x,
                             infiniopTensorDescriptor_t pos, infiniopTensorDescriptor_t sin,
                             infiniopTensorDescriptor_t cos, infiniopRoPEAlgo_t algo);
infiniStatus_t infiniopRoPE(infiniopRoPEDescriptor_t desc, void *workspace, size_t workspace_size,
                            void *y, const void *x, const void *pos, const void *sin,
                            const void *cos, void *stream);
infiniStatus_t infiniopGetRoPEWorkspaceSize(infiniopRoPEDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyRoPEDescriptor(infiniopRoPEDescriptor_t desc);

/* Stores k and v in rows pos to pos + S - 1 of the caches, then gives CausalSoftmax(q K^T /
 * sqrt(D)) V over their first pos + S rows. Head h uses the keys and values of head h / (Hq / Hkv).
 *   out               [S, Hq, D]             F16, BF16 or F32; any strides
 *   q                 [Hq, S, D]             out's type; any strides
 *   k, v              [Hkv, S, D]            the same; Hkv divides Hq
 *   k_cache, v_cache  [Hkv, >= pos + S, D]   both of any one of those types; a last stride of 1
 * Scores, weights and sums are F32, and are never all in memory. The caches are rounded to as
 * kv_cache.h says. A value of v that is not finite in their type may also make NaN of earlier
 * tokens of the same call. */
typedef struct InfiniopDescriptor *infiniopAttentionDescriptor_t;
infiniStatus_t infiniopCreateAttentionDescriptor(
    infiniopHandle_t handle, infiniopAttentionDescriptor_t *desc, infiniopTensorDescriptor_t out,
    infiniopTensorDescriptor_t q, infiniopTensorDescriptor_t k, infiniopTensorDescriptor_t v,
    infiniopTensorDescriptor_t k_cache, infiniopTensorDescriptor_t v_cache, size_t pos);
infiniStatus_t infiniopAttention(infiniopAttentionDescriptor_t desc, void *workspace,
                                 size_t workspace_size, void *out, const void *q, const void *k,
                                 const void *v, void *k_cache, void *v_cache, void *stream);
infiniStatus_t infiniopGetAttentionWorkspaceSize(infiniopAttentionDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyAttentionDescriptor(infiniopAttentionDescriptor_t desc);

/* Attention, with pos a tensor of one integer that each run reads. So one descriptor, or one
 * captured graph, serves a whole decoding loop. A pos that does not fit refuses the run. */
infiniStatus_t infiniopCreateAttentionAtDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t out,
    infiniopTensorDescriptor_t q, infiniopTensorDescriptor_t k, infiniopTensorDescriptor_t v,
    infiniopTensorDescriptor_t k_cache, infiniopTensorDescriptor_t v_cache,
    infiniopTensorDescriptor_t pos);
infiniStatus_t infiniopAttentionAt(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *out, const void *q, const void *k,
                                   const void *v, void *k_cache, void *v_cache, const void *pos,
                                   void *stream);

/* softmax(scores) V, as ggml's flash_attn_ext. A score is scale q.k + mask, or with a soft_cap
 * above 0, soft_cap tanh(scale q.k / soft_cap) + mask.
 *   out    [B, Hq, S, Dv]           F16, BF16 or F32; any strides; B may be left out of all
 *   q      [B, Hq, S, D]            out's type; any strides
 *   k      [B, Hkv, T, D]           any of those types; a last stride of 1; Hkv divides Hq
 *   v      [B, Hkv, T, Dv]          the same
 *   mask   [1 or B, 1 or Hq, S, T]  any of those types, or NULL; leading axes may be left out
 *   sinks  [Hq]                     F32, or NULL; a further score for each head, whose value is 0
 *   rows   [B, T]                   any integer type, or NULL
 * Head h uses the keys and values of head h / (Hq / Hkv). With `rows`, the batches share one cache
 * of R rows: k is [1, Hkv, R, D], v likewise, and key t of batch b is its row rows[b, t]. An entry
 * outside [0, R) refuses the run, if a query sees that key.
 *
 * A mask of -inf hides a key, and a query that sees none gives zeros. A key that is hidden from
 * every query takes almost no time, and its rows of k and v may hold anything. A value of v that is
 * not finite, and that one query sees, may also make NaN of others that use the same head of v.
 * Scores, weights and sums are F32, and are never all in memory. */
infiniStatus_t infiniopCreateFlashAttnExtDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t out,
    infiniopTensorDescriptor_t q, infiniopTensorDescriptor_t k, infiniopTensorDescriptor_t v,
    infiniopTensorDescriptor_t mask, infiniopTensorDescriptor_t sinks,
    infiniopTensorDescriptor_t rows, float scale, float soft_cap);
infiniStatus_t infiniopFlashAttnExt(infiniopOperatorDescriptor_t desc, void *workspace,
                                    size_t workspace_size, void *out, const void *q, const void *k,
                                    const void *v, const void *mask, const void *sinks,
                                    const void *rows, void *stream);

INFINI_API_END

#endif
