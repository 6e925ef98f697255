/* Sample does everything between a row of logits and its token: masks and bans, bias and penalties;
 * the filters in a chosen order; the draw. Ranking, ties, infinities and the draw are
 * RandomSample's. It never writes to the logits.
 *
 * With `...` for any leading axes, and NULL for any output but the first that is not wanted:
 *   tokens        [...]     any integer type that holds V - 1
 *   logprobs      [...]     F32: the drawn token's log-probability
 *   top_tokens    [..., n]  like tokens: the likeliest, best first, then -1 where there are no more
 *   top_logprobs  [..., n]  F32: theirs, or -inf; wanted together with top_tokens
 *   probs         [..., V]  F32, last stride 1: the distribution that was drawn from
 *   status        [...]     I32: an infiniStatus_t for each row
 *   logits        [..., V]  F16, BF16, F32 or F64, last stride 1
 *
 * An edited logit is worked out in F64 and rounded once, to F32 unless the logits are F64; finite
 * terms give a finite result. A probability below 2^-100 of the best one is written as 0.
 *
 * A row fails if a token that it allows has a NaN, or if every token is forbidden or -inf. It gets
 * -1 for its integers, NaN for its floats, no top tokens and probs of 0. Without `status`, the call
 * then returns INFINI_STATUS_BAD_PARAM, and a row's bad parameter refuses the whole call. With
 * `status`, a bad parameter only fails its row, and failed rows do not fail the call.
 */
#ifndef INFINIOP_OPS_SAMPLE_H
#define INFINIOP_OPS_SAMPLE_H

#include "sample_params.h"

INFINI_API_BEGIN

infiniStatus_t infiniopCreateSampleDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t tokens,
    infiniopTensorDescriptor_t logprobs, infiniopTensorDescriptor_t top_tokens,
    infiniopTensorDescriptor_t top_logprobs, infiniopTensorDescriptor_t probs,
    infiniopTensorDescriptor_t status, infiniopTensorDescriptor_t logits);
/* `params` has one entry for each row, or one for all of them. */
infiniStatus_t infiniopSample(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *tokens, void *logprobs, void *top_tokens,
                              void *top_logprobs, void *probs, void *status, const void *logits,
                              const infiniopSampleParams_t *params, size_t params_count,
                              void *stream);

/* Sample with five more optional outputs. The first two are of the distribution that the row's
 * `logprobs` names. It also runs Sample's descriptors.
 *   entropy  [...]                F32, in nats
 *   rank     [...]                an integer type that holds V: the token's place, from 1
 *   kept     [..., ceil(V / 32)]  I32, last stride 1: what the filters kept, laid out as a mask
 *   scores   [..., V]             F32, last stride 1: the logits whose softmax is `probs`
 *   state    [...]                F32: the next `state`; NaN without Mirostat or adaptive-p
 * The scores are edited and divided by the temperature, and are -inf for what was not kept.
 */
infiniStatus_t infiniopCreateSampleExDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t tokens,
    infiniopTensorDescriptor_t logprobs, infiniopTensorDescriptor_t top_tokens,
    infiniopTensorDescriptor_t top_logprobs, infiniopTensorDescriptor_t probs,
    infiniopTensorDescriptor_t status, infiniopTensorDescriptor_t entropy,
    infiniopTensorDescriptor_t rank, infiniopTensorDescriptor_t kept,
    infiniopTensorDescriptor_t scores, infiniopTensorDescriptor_t state,
    infiniopTensorDescriptor_t logits);
infiniStatus_t infiniopSampleEx(infiniopOperatorDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *tokens, void *logprobs,
                                void *top_tokens, void *top_logprobs, void *probs, void *status,
                                void *entropy, void *rank, void *kept, void *scores, void *state,
                                const void *logits, const infiniopSampleParams_t *params,
                                size_t params_count, void *stream);

/* Score gives the log-probabilities of given tokens, raw or processed as each row's `logprobs`
 * says, and draws nothing. A token that Sample could not draw gets -inf, and the placeholder -1
 * gets NaN. Rows fail as in Sample.
 *   logprobs  like tokens        F32
 *   status    [...]              I32; optional
 *   logits    [..., V]           as in Sample
 *   tokens    [...] or [..., n]  an integer type; each -1, or in [0, V)
 */
infiniStatus_t infiniopCreateScoreDescriptor(infiniopHandle_t handle,
                                             infiniopOperatorDescriptor_t *desc,
                                             infiniopTensorDescriptor_t logprobs,
                                             infiniopTensorDescriptor_t status,
                                             infiniopTensorDescriptor_t logits,
                                             infiniopTensorDescriptor_t tokens);
infiniStatus_t infiniopScore(infiniopOperatorDescriptor_t desc, void *workspace,
                             size_t workspace_size, void *logprobs, void *status,
                             const void *logits, const void *tokens,
                             const infiniopSampleParams_t *params, size_t params_count,
                             void *stream);

INFINI_API_END

#endif
