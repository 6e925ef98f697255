#pragma once

#include "core/plan.h"
#include "ops/sampler_checks.h"
#include "ops/sampling_rule.h"

#include <infiniop/ops/verify_draft.h>

namespace infiniop {

template <>
struct ParamsTraits<infiniopVerifyDraftParams_t> {
    static constexpr size_t kFirstSize =
        offsetof(infiniopVerifyDraftParams_t, uniforms) + sizeof(float *);
    static constexpr infiniopVerifyDraftParams_t defaults() { return {}; }
};

struct VerifyDraftPlan : SamplerPlan {
    using Params = infiniopVerifyDraftParams_t;
    struct Args {
        void *tokens, *accepted, *status;
        const void *target_probs, *draft_tokens, *draft_probs;
        ParamsArray<Params> params;
    };

    VerifyDraftPlan(Desc tokens, Desc accepted, Desc status, Desc target_probs, Desc draft_tokens,
                    Desc draft_probs);
    // With a status output, this leaves each row's parameters to the backend.
    void check(const Args &args, const CallMemory &memory) const;
    void check_params(const Params &params, InRow where) const;
    // A backend calls this on each draft token in use: without a status output, before it writes
    // anything.
    void check_draft_token(int64_t row, int64_t token) const;
    [[noreturn]] void fail_row(int64_t row, RowFault fault) const;

    // The offset in elements, within any operand that has an axis of positions.
    int64_t offset_of(int64_t row, int64_t position, const Operand &operand) const {
        return row * row_stride(operand) + position * operand.strides[batched];
    }

    Operand tokens, accepted, status, target_probs, draft_tokens, draft_probs;
    int64_t draft_length;
    int64_t draft_vocabulary; // that of draft_probs, or else the target's
};

} // namespace infiniop
