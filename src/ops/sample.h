#pragma once

#include "core/plan.h"
#include "ops/sampler_checks.h"
#include "ops/sampling_rule.h"

namespace infiniop {

using SampleParams = infiniopSampleParams_t;

template <>
struct ParamsTraits<SampleParams> {
    static constexpr size_t kFirstSize = offsetof(SampleParams, mask_words) + sizeof(size_t);
    static constexpr SampleParams defaults() {
        SampleParams params = {};
        params.temperature = 1;
        params.top_p = 1;
        params.repetition_penalty = 1;
        params.logprobs = INFINIOP_LOGPROBS_RAW;
        params.top_logprobs = INT32_MAX;
        return params;
    }
};

struct SamplePlan : SamplerPlan {
    struct Args {
        void *tokens, *logprobs, *top_tokens, *top_logprobs, *probs, *status;
        const void *logits;
        ParamsArray<SampleParams> params;
    };

    SamplePlan(Desc tokens, Desc logprobs, Desc top_tokens, Desc top_logprobs, Desc probs,
               Desc status, Desc logits);
    // With a status output, this leaves each row's parameters to `row_status`.
    void check(const Args &args, const CallMemory &memory) const;
    infiniStatus_t row_status(const SampleParams &params) const noexcept;
    [[noreturn]] void fail_row(int64_t row, RowFault fault) const;

    Operand tokens, logprobs, top_tokens, top_logprobs, probs, status, logits;
    int64_t top_count;
};

} // namespace infiniop
