#include "ops/sample.h"

#include "core/descriptor.h"
#include "ops/sampling_steps.h"

#include <cmath>

namespace infiniop {
namespace {

void check_tokens(const char *name, const int32_t *tokens, size_t length, InRow where,
                  size_t vocabulary) {
    const auto outside = [=](int32_t token) { return uint32_t(token) >= uint32_t(vocabulary); };
    uint32_t any = 0; // without an early exit, the loop is vectorised
    for (size_t i = 0; i < length; ++i)
        any |= outside(tokens[i]);
    for (size_t i = 0; any && i < length; ++i)
        require(!outside(tokens[i]), kBadParam, "{} holds {}{}, expected token ids from 0 to {}",
                name, tokens[i], where, vocabulary - 1);
}

// Checks the struct's own members, and reads none of its arrays.
void check_members(const SampleParams &params, size_t vocabulary, InRow where) {
    constexpr Interval kFinite = {-FLT_MAX, FLT_MAX, "a finite value"};
    constexpr Interval kPositive = {FLT_TRUE_MIN, FLT_MAX, "a finite value above 0"};
    require_in("temperature", params.temperature, where, kNotNegative);
    require_in("top_p", params.top_p, where, kUnitInterval);
    require_in("min_p", params.min_p, where, kUnitInterval);
    require_enum("order", params.order, where, std::size(kStepOrders) - 1, "infiniopSampleOrder_t");
    require_random_source(params.random_source, where);
    require_in("uniform", params.uniform, where, kUnitInterval);
    require_in("repetition_penalty", params.repetition_penalty, where, kPositive);
    require_in("frequency_penalty", params.frequency_penalty, where, kFinite);
    require_in("presence_penalty", params.presence_penalty, where, kFinite);
    require_enum("logprobs", params.logprobs, where, INFINIOP_LOGPROBS_PROCESSED,
                 "infiniopLogprobs_t");
    require(params.top_logprobs >= 0, kBadParam, "top_logprobs is {}{}, expected 0 or more",
            params.top_logprobs, where);
    require(params.vocab_size <= vocabulary, kBadParam,
            "vocab_size is {}{}, expected at most the {} logits of a row", params.vocab_size, where,
            vocabulary);

    require_array("history", params.history, params.history_length, where);
    require_array("prompt", params.prompt, params.prompt_length, where);
    require_array("bias", params.bias_tokens, params.bias_length, where);
    require_array("bias_values", params.bias_values, params.bias_length, where);
    const size_t words = (vocabulary + 31) / 32;
    require(params.mask_words <= words && (params.mask_words > 0 || !params.mask), kBadShape,
            "mask has {} words{}, expected 1 to {} for {} logits", params.mask_words, where, words,
            vocabulary);
    require_array("mask", params.mask, params.mask_words, where);
}

void check_params(const SampleParams &params, size_t vocabulary, InRow where) {
    check_members(params, vocabulary, where);
    check_tokens("history", params.history, params.history_length, where, vocabulary);
    check_tokens("prompt", params.prompt, params.prompt_length, where, vocabulary);
    check_tokens("bias", params.bias_tokens, params.bias_length, where, vocabulary);
    for (size_t i = 0; i < params.bias_length; ++i)
        require(!std::isnan(params.bias_values[i]), kBadParam,
                "bias is nan for token {}{}, expected a number", params.bias_tokens[i], where);
}

} // namespace

SamplePlan::SamplePlan(Desc tokens_desc, Desc logprobs_desc, Desc top_tokens_desc,
                       Desc top_logprobs_desc, Desc probs_desc, Desc status_desc, Desc logits_desc)
    : tokens(output("tokens", tokens_desc)), logprobs(output("logprobs", logprobs_desc, kOptional)),
      top_tokens(output("top_tokens", top_tokens_desc, top_logprobs_desc ? kRequired : kOptional)),
      top_logprobs(output("top_logprobs", top_logprobs_desc, top_tokens ? kRequired : kOptional)),
      probs(output("probs", probs_desc, kOptional)),
      status(output("status", status_desc, kOptional)), logits(input("logits", logits_desc)) {
    logits.require_dtype(kFloats);
    logits.require_rank(1, 2);
    take_rows(logits, logits.rank() == 2);

    tokens.require_index_dtype(vocabulary);
    if (status) status.require_dtype({INFINI_DTYPE_I32});
    for (const Operand *floats : {&logprobs, &top_logprobs, &probs})
        if (*floats) floats->require_dtype({INFINI_DTYPE_F32});
    for (const Operand *each_row : {&tokens, &logprobs, &status})
        if (*each_row) each_row->require_shape(logits.shape.without_last(), logits);
    if (probs) {
        probs.require_shape_of(logits);
        probs.require_unit_last_stride();
    }
    top_count = 0;
    if (top_tokens) {
        top_tokens.require_index_dtype(vocabulary);
        top_tokens.require_rank(logits.rank());
        top_count = top_tokens.shape[-1];
        top_tokens.require_shape(logits.shape.without_last().with(top_count), logits);
        top_logprobs.require_shape_of(top_tokens);
    }
}

void SamplePlan::check(const Args &args, const CallMemory &memory) const {
    args.params.check(rows);
    memory.require_unwritten("params", args.params.data(), args.params.bytes());
    for (size_t i = 0; i < args.params.count(); ++i) {
        const SampleParams params = args.params[i];
        if (!status) check_params(params, vocabulary, args.params.where(i));
        const auto require_unwritten = [&](const char *name, const void *array, size_t length) {
            if (array && length <= INT32_MAX) memory.require_unwritten(name, array, 4 * length);
        };
        require_unwritten("history", params.history, params.history_length);
        require_unwritten("prompt", params.prompt, params.prompt_length);
        require_unwritten("bias_tokens", params.bias_tokens, params.bias_length);
        require_unwritten("bias_values", params.bias_values, params.bias_length);
        require_unwritten("mask", params.mask, params.mask_words);
    }
}

infiniStatus_t SamplePlan::row_status(const SampleParams &params) const noexcept {
    try {
        if (status) check_params(params, vocabulary, {});
        // The caller may have changed the struct since `check`, and this is the copy that is used.
        if (!status) check_members(params, vocabulary, {});
        return INFINI_STATUS_SUCCESS;
    } catch (const Error &error) {
        return error.status;
    }
}

void SamplePlan::fail_row(int64_t row, RowFault fault) const {
    fail(kBadParam, "row {} of logits holds {}, so it has no token", row,
         fault == kRowHasNan ? "a NaN" : "nothing but -inf after its mask and bias");
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopInitSampleParams(infiniopSampleParams_t *params, size_t size) {
    return guard("sample", [&] { init_params<SampleParams>(params, size); });
}

infiniStatus_t infiniopCheckSampleParams(const infiniopSampleParams_t *params, size_t vocabulary) {
    return guard("sample", [&] {
        const DefaultFloatMode mode;
        require(vocabulary >= 1 && vocabulary <= INFINIOP_MAX_VOCABULARY, kBadParam,
                "vocabulary is {}, expected 1 to {}", vocabulary, INFINIOP_MAX_VOCABULARY);
        const ParamsArray<SampleParams> request(params, 1);
        request.check(1);
        check_params(request[0], vocabulary, {});
    });
}

infiniStatus_t infiniopCreateSampleDescriptor(infiniopHandle_t handle,
                                              infiniopOperatorDescriptor_t *desc, Desc tokens,
                                              Desc logprobs, Desc top_tokens, Desc top_logprobs,
                                              Desc probs, Desc status, Desc logits) {
    return create<SamplePlan>("sample", handle, desc, tokens, logprobs, top_tokens, top_logprobs,
                              probs, status, logits);
}

infiniStatus_t infiniopSample(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *tokens, void *logprobs, void *top_tokens,
                              void *top_logprobs, void *probs, void *status, const void *logits,
                              const infiniopSampleParams_t *params, size_t params_count,
                              void *stream) {
    return run<SamplePlan>("sample", desc, workspace, workspace_size, stream, tokens, logprobs,
                           top_tokens, top_logprobs, probs, status, logits,
                           ParamsArray<SampleParams>{params, params_count});
}
