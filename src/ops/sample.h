#pragma once

#include "ops/sample_params.h"

namespace infiniop {

struct SamplePlan : SettingsPlan {
    struct Args {
        void *tokens, *logprobs, *top_tokens, *top_logprobs, *probs, *status;
        void *entropy, *rank, *kept, *scores, *state;
        const void *logits;
        ParamsArray<SampleParams> params;
    };

    SamplePlan(Desc tokens, Desc logprobs, Desc top_tokens, Desc top_logprobs, Desc probs,
               Desc status, Desc entropy, Desc rank, Desc kept, Desc scores, Desc state,
               Desc logits);
    void check(const Args &args, const CallMemory &memory) const {
        check_settings(args.params, memory);
    }

    Operand tokens, logprobs, top_tokens, top_logprobs, probs, status;
    Operand entropy, rank, kept, scores, state, logits;
    int64_t top_count = 0;
};

struct ScorePlan : SettingsPlan {
    struct Args {
        void *logprobs, *status;
        const void *logits, *tokens;
        ParamsArray<SampleParams> params;
    };

    ScorePlan(Desc logprobs, Desc status, Desc logits, Desc tokens);
    void check(const Args &args, const CallMemory &memory) const {
        check_settings(args.params, memory);
    }

    Operand logprobs, status, logits, tokens;
    int64_t width; // the tokens of a row
};

} // namespace infiniop
