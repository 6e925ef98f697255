/* VerifyDraft is the accept-or-resample step of speculative decoding. Its tokens are distributed
 * as if the target model had drawn them one by one.
 *
 * At position i, with target distribution P, draft distribution Q and draft token d, it accepts d
 * if u[i] * Q(d) < P(d). At the first rejection it draws from max(P - Q, 0), or from P if that is
 * all 0; if it accepts them all, it draws one more from the next P. That draw takes the first token
 * by id at which the running sum exceeds u[N] times the total.
 *
 * With `...` for [B] or for nothing:
 *   tokens        [..., N + 1]     the accepted tokens, the drawn one, then -1; an integer type
 *   accepted      [...]            how many of the draft's were accepted; an integer type
 *   target_probs  [..., N + 1, V]  a float type, last stride 1, such as Sample's `probs`
 *   draft_tokens  [..., N]         an integer type; a row's draft ends at its first -1
 *   draft_probs   [..., N, W]      like target_probs; NULL for a draft that is not random
 *
 * W and V may differ, as two models' paddings do. What either lacks has a probability of 0.
 *
 * A row fails if a probability that it reads is negative or not finite, or if it has to draw from a
 * P that is all 0. Its outputs are -1, and the call returns INFINI_STATUS_BAD_PARAM.
 */
#ifndef INFINIOP_OPS_VERIFY_DRAFT_H
#define INFINIOP_OPS_VERIFY_DRAFT_H

#include "sample.h"

INFINI_API_BEGIN

/* Zero it and set `size` to its sizeof. Later releases add members at the end only. */
typedef struct {
    size_t size;
    int32_t random_source; /* an infiniopRandomSource_t */
    int32_t padding;       /* how many of the last draft positions this row does not use */
    /* Position i uses step + i. The numbers are independent of Sample's for the same seed. */
    uint64_t seed;
    uint64_t step;
    const float *uniforms; /* N + 1 of them, in host memory */
} infiniopVerifyDraftParams_t;

infiniStatus_t infiniopCreateVerifyDraftDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t tokens,
    infiniopTensorDescriptor_t accepted, infiniopTensorDescriptor_t target_probs,
    infiniopTensorDescriptor_t draft_tokens, infiniopTensorDescriptor_t draft_probs);
/* `params` has one entry for each row, or one for all of them. */
infiniStatus_t infiniopVerifyDraft(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *tokens, void *accepted,
                                   const void *target_probs, const void *draft_tokens,
                                   const void *draft_probs,
                                   const infiniopVerifyDraftParams_t *params, size_t params_count,
                                   void *stream);

/* VerifyDraft with an optional `status`: [...], I32, an infiniStatus_t for each row. With it, a bad
 * parameter or draft token only fails its row, and failed rows do not fail the call. */
infiniStatus_t infiniopCreateVerifyDraftExDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t tokens,
    infiniopTensorDescriptor_t accepted, infiniopTensorDescriptor_t status,
    infiniopTensorDescriptor_t target_probs, infiniopTensorDescriptor_t draft_tokens,
    infiniopTensorDescriptor_t draft_probs);
infiniStatus_t infiniopVerifyDraftEx(infiniopOperatorDescriptor_t desc, void *workspace,
                                     size_t workspace_size, void *tokens, void *accepted,
                                     void *status, const void *target_probs,
                                     const void *draft_tokens, const void *draft_probs,
                                     const infiniopVerifyDraftParams_t *params, size_t params_count,
                                     void *stream);

INFINI_API_END

#endif
