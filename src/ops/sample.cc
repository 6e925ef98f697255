#include "ops/sample.h"

#include "core/descriptor.h"

#include <infiniop/ops/sample.h>

namespace infiniop {

SamplePlan::SamplePlan(Desc tokens_desc, Desc logprobs_desc, Desc top_tokens_desc,
                       Desc top_logprobs_desc, Desc probs_desc, Desc status_desc, Desc entropy_desc,
                       Desc rank_desc, Desc kept_desc, Desc scores_desc, Desc state_desc,
                       Desc logits_desc)
    : tokens(output("tokens", tokens_desc)), logprobs(output("logprobs", logprobs_desc, kOptional)),
      top_tokens(output("top_tokens", top_tokens_desc, top_logprobs_desc ? kRequired : kOptional)),
      top_logprobs(output("top_logprobs", top_logprobs_desc, top_tokens ? kRequired : kOptional)),
      probs(output("probs", probs_desc, kOptional)),
      status(output("status", status_desc, kOptional)),
      entropy(output("entropy", entropy_desc, kOptional)),
      rank(output("rank", rank_desc, kOptional)), kept(output("kept", kept_desc, kOptional)),
      scores(output("scores", scores_desc, kOptional)),
      state(output("state", state_desc, kOptional)), logits(input("logits", logits_desc)) {
    take_logits(logits, status);
    const Dims batch = logits.shape.without_last();

    tokens.require_index_dtype(vocabulary);
    if (rank) rank.require_index_dtype(vocabulary + 1);
    for (const Operand *floats : {&logprobs, &top_logprobs, &probs, &entropy, &scores, &state})
        if (*floats) floats->require_dtype({INFINI_DTYPE_F32});
    for (const Operand *each_row : {&tokens, &logprobs, &entropy, &rank, &state})
        if (*each_row) each_row->require_shape(batch, logits);
    for (const Operand *each_token : {&probs, &scores}) {
        if (!*each_token) continue;
        each_token->require_shape_of(logits);
        each_token->require_unit_last_stride();
    }
    if (kept) {
        kept.require_dtype({INFINI_DTYPE_I32});
        kept.require_shape(batch.with(divide_up(vocabulary, 32)), logits);
        kept.require_unit_last_stride();
    }
    if (top_tokens) {
        top_tokens.require_index_dtype(vocabulary);
        top_tokens.require_rank(logits.rank());
        top_count = top_tokens.shape[-1];
        top_tokens.require_shape(batch.with(top_count), logits);
        top_logprobs.require_shape_of(top_tokens);
    }
}

ScorePlan::ScorePlan(Desc logprobs_desc, Desc status_desc, Desc logits_desc, Desc tokens_desc)
    : logprobs(output("logprobs", logprobs_desc)), status(output("status", status_desc, kOptional)),
      logits(input("logits", logits_desc)), tokens(input("tokens", tokens_desc)) {
    take_logits(logits, status);
    const Dims batch = logits.shape.without_last();
    const bool several = tokens.rank() == logits.rank();
    width = several ? tokens.shape[-1] : 1;
    tokens.require_dtype(kIntegers);
    tokens.require_shape(several ? batch.with(width) : batch, logits);
    require(width <= INFINIOP_MAX_REQUEST_LENGTH, kBadShape,
            "tokens has shape {}, expected at most {} for a row", tokens.shape,
            INFINIOP_MAX_REQUEST_LENGTH);
    logprobs.require_dtype({INFINI_DTYPE_F32});
    logprobs.require_shape_of(tokens);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateSampleExDescriptor(infiniopHandle_t handle,
                                                infiniopOperatorDescriptor_t *desc, Desc tokens,
                                                Desc logprobs, Desc top_tokens, Desc top_logprobs,
                                                Desc probs, Desc status, Desc entropy, Desc rank,
                                                Desc kept, Desc scores, Desc state, Desc logits) {
    return create<SamplePlan>("sample", handle, desc, tokens, logprobs, top_tokens, top_logprobs,
                              probs, status, entropy, rank, kept, scores, state, logits);
}

infiniStatus_t infiniopSampleEx(infiniopOperatorDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *tokens, void *logprobs,
                                void *top_tokens, void *top_logprobs, void *probs, void *status,
                                void *entropy, void *rank, void *kept, void *scores, void *state,
                                const void *logits, const infiniopSampleParams_t *params,
                                size_t params_count, void *stream) {
    return run<SamplePlan>("sample", desc, workspace, workspace_size, stream, tokens, logprobs,
                           top_tokens, top_logprobs, probs, status, entropy, rank, kept, scores,
                           state, logits, ParamsArray<SampleParams>{params, params_count});
}

infiniStatus_t infiniopCreateSampleDescriptor(infiniopHandle_t handle,
                                              infiniopOperatorDescriptor_t *desc, Desc tokens,
                                              Desc logprobs, Desc top_tokens, Desc top_logprobs,
                                              Desc probs, Desc status, Desc logits) {
    return infiniopCreateSampleExDescriptor(handle, desc, tokens, logprobs, top_tokens,
                                            top_logprobs, probs, status, nullptr, nullptr, nullptr,
                                            nullptr, nullptr, logits);
}

infiniStatus_t infiniopSample(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *tokens, void *logprobs, void *top_tokens,
                              void *top_logprobs, void *probs, void *status, const void *logits,
                              const infiniopSampleParams_t *params, size_t params_count,
                              void *stream) {
    return infiniopSampleEx(desc, workspace, workspace_size, tokens, logprobs, top_tokens,
                            top_logprobs, probs, status, nullptr, nullptr, nullptr, nullptr,
                            nullptr, logits, params, params_count, stream);
}

infiniStatus_t infiniopCreateScoreDescriptor(infiniopHandle_t handle,
                                             infiniopOperatorDescriptor_t *desc, Desc logprobs,
                                             Desc status, Desc logits, Desc tokens) {
    return create<ScorePlan>("score", handle, desc, logprobs, status, logits, tokens);
}

infiniStatus_t infiniopScore(infiniopOperatorDescriptor_t desc, void *workspace,
                             size_t workspace_size, void *logprobs, void *status,
                             const void *logits, const void *tokens,
                             const infiniopSampleParams_t *params, size_t params_count,
                             void *stream) {
    return run<ScorePlan>("score", desc, workspace, workspace_size, stream, logprobs, status,
                          logits, tokens, ParamsArray<SampleParams>{params, params_count});
}
