#include "ops/verify_draft.h"

#include "core/descriptor.h"

namespace infiniop {

VerifyDraftPlan::VerifyDraftPlan(Desc tokens_desc, Desc accepted_desc, Desc status_desc,
                                 Desc target_desc, Desc draft_tokens_desc, Desc draft_desc)
    : tokens(output("tokens", tokens_desc)), accepted(output("accepted", accepted_desc)),
      status(output("status", status_desc, kOptional)),
      target_probs(input("target_probs", target_desc)),
      draft_tokens(input("draft_tokens", draft_tokens_desc)),
      draft_probs(input("draft_probs", draft_desc, kOptional)) {
    target_probs.require_dtype(kFloats);
    target_probs.require_rank(2, 3);
    take_rows(target_probs, target_probs.rank() == 3);
    draft_length = target_probs.shape[-2] - 1;
    require(draft_length >= 0, kBadShape, "target_probs has shape {}, expected a position or more",
            target_probs.shape);

    const Dims batch = batched ? Dims{rows} : Dims{};
    draft_tokens.require_dtype(kIntegers);
    draft_tokens.require_shape(batch.with(draft_length), target_probs);
    draft_vocabulary = draft_probs ? draft_probs.length(-1) : vocabulary;
    if (draft_probs) {
        draft_probs.require_dtype_of(target_probs);
        draft_probs.require_shape(draft_tokens.shape.with(draft_vocabulary), target_probs);
        require(draft_vocabulary >= 1 && draft_vocabulary <= INFINIOP_MAX_VOCABULARY, kBadShape,
                "draft_probs has shape {}, expected 1 to {} values in a row", draft_probs.shape,
                INFINIOP_MAX_VOCABULARY);
        draft_probs.require_unit_last_stride();
    }
    tokens.require_index_dtype(vocabulary);
    tokens.require_shape(batch.with(draft_length + 1), target_probs);
    accepted.require_index_dtype(draft_length + 1);
    accepted.require_shape(batch, target_probs);
    if (!status) return;
    status.require_dtype({INFINI_DTYPE_I32});
    status.require_shape(batch, target_probs);
}

void VerifyDraftPlan::check(const Args &args, const CallMemory &memory) const {
    args.params.check(rows);
    memory.require_unwritten("params", args.params.data(), args.params.bytes());
    for (size_t i = 0; i < args.params.count(); ++i) {
        const Params params = args.params[i];
        if (!status) check_params(params, args.params.where(i));
        if (params.random_source == INFINIOP_RANDOM_GIVEN && params.uniforms)
            memory.require_unwritten("uniforms", params.uniforms,
                                     (draft_length + 1) * sizeof(float));
    }
}

void VerifyDraftPlan::check_params(const Params &params, InRow where) const {
    require(params.padding >= 0 && params.padding <= draft_length, kBadParam,
            "padding is {}{}, expected 0 to {}", params.padding, where, draft_length);
    require_random_source(params.random_source, where);
    if (params.random_source != INFINIOP_RANDOM_GIVEN) return;
    require_array("uniforms", params.uniforms, draft_length + 1, where);
    for (int64_t position = 0; position <= draft_length; ++position)
        require_in("uniform", params.uniforms[position], where, kUnitInterval);
}

void VerifyDraftPlan::check_draft_token(int64_t row, int64_t token) const {
    const int64_t limit = std::max(vocabulary, draft_vocabulary);
    require(token >= 0 && token < limit, kBadParam,
            "draft_tokens holds {}{}, expected token ids from 0 to {}", token,
            InRow{batched ? row : -1}, limit - 1);
}

void VerifyDraftPlan::fail_row(int64_t row, RowFault fault) const {
    fail(kBadParam, "row {} has {}, so it has no tokens", row,
         fault == kRowHasNan ? "a probability that is negative or not finite"
                             : "target_probs that are all 0");
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateVerifyDraftExDescriptor(infiniopHandle_t handle,
                                                     infiniopOperatorDescriptor_t *desc,
                                                     Desc tokens, Desc accepted, Desc status,
                                                     Desc target_probs, Desc draft_tokens,
                                                     Desc draft_probs) {
    return create<VerifyDraftPlan>("verify_draft", handle, desc, tokens, accepted, status,
                                   target_probs, draft_tokens, draft_probs);
}

infiniStatus_t infiniopVerifyDraftEx(infiniopOperatorDescriptor_t desc, void *workspace,
                                     size_t workspace_size, void *tokens, void *accepted,
                                     void *status, const void *target_probs,
                                     const void *draft_tokens, const void *draft_probs,
                                     const infiniopVerifyDraftParams_t *params, size_t params_count,
                                     void *stream) {
    return run<VerifyDraftPlan>("verify_draft", desc, workspace, workspace_size, stream, tokens,
                                accepted, status, target_probs, draft_tokens, draft_probs,
                                ParamsArray<VerifyDraftPlan::Params>{params, params_count});
}

infiniStatus_t infiniopCreateVerifyDraftDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc, Desc tokens,
                                                   Desc accepted, Desc target_probs,
                                                   Desc draft_tokens, Desc draft_probs) {
    return infiniopCreateVerifyDraftExDescriptor(handle, desc, tokens, accepted, nullptr,
                                                 target_probs, draft_tokens, draft_probs);
}

infiniStatus_t infiniopVerifyDraft(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *tokens, void *accepted,
                                   const void *target_probs, const void *draft_tokens,
                                   const void *draft_probs,
                                   const infiniopVerifyDraftParams_t *params, size_t params_count,
                                   void *stream) {
    return infiniopVerifyDraftEx(desc, workspace, workspace_size, tokens, accepted, nullptr,
                                 target_probs, draft_tokens, draft_probs, params, params_count,
                                 stream);
}
