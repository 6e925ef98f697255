#pragma once

#include "core/plan.h"
#include "ops/sampler_checks.h"
#include "ops/sampling_rule.h"

namespace infiniop {

using SampleParams = infiniopSampleParams_t;

struct SamplePlan : SamplerPlan {
    struct Args {
        void *tokens, *logprobs, *top_tokens, *top_logprobs, *probs, *status;
        const void *logits;
        ParamsArray<SampleParams> params;
    };

    SamplePlan(infiniopTensorDescriptor_t tokens, infiniopTensorDescriptor_t logprobs,
               infiniopTensorDescriptor_t top_tokens, infiniopTensorDescriptor_t top_logprobs,
               infiniopTensorDescriptor_t probs, infiniopTensorDescriptor_t status,
               infiniopTensorDescriptor_t logits);
    // With a status output, this leaves each row's parameters to `row_status`.
    void check(const Args &args, const CallMemory &memory) const;
    infiniStatus_t row_status(const SampleParams &params) const noexcept;
    [[noreturn]] void fail_row(int64_t row, RowFault fault) const;

    Operand tokens, logprobs, top_tokens, top_logprobs, probs, status, logits;
    int64_t top_count;
};

} // namespace infiniop
