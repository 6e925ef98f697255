/* BeamStep is one step of beam search. Beam b and token t make a candidate whose score is
 * beam_scores[b] + log_softmax(logits[b])[t], and the K best are listed, best first. Equal scores
 * go by beam and then by token. Where fewer than K are above -inf, the rest are -inf, -1 and -1.
 *
 * With `...` for any leading axes:
 *   scores       [..., K]     F32
 *   beams        [..., K]     an integer type that holds n - 1
 *   tokens       [..., K]     an integer type that holds V - 1
 *   logits       [..., n, V]  F16, BF16, F32 or F64, last stride 1
 *   beam_scores  [..., n]     F32, each finite or -inf. The logits of a beam at -inf are not read.
 *
 * A NaN in the logits of a live beam leaves its search without candidates, and makes the call
 * return INFINI_STATUS_BAD_PARAM. The other searches still get theirs.
 */
#ifndef INFINIOP_OPS_BEAM_STEP_H
#define INFINIOP_OPS_BEAM_STEP_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

infiniStatus_t infiniopCreateBeamStepDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t scores,
    infiniopTensorDescriptor_t beams, infiniopTensorDescriptor_t tokens,
    infiniopTensorDescriptor_t logits, infiniopTensorDescriptor_t beam_scores);
infiniStatus_t infiniopBeamStep(infiniopOperatorDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *scores, void *beams, void *tokens,
                                const void *logits, const void *beam_scores, void *stream);

INFINI_API_END

#endif
