#pragma once

#include "ops/sampler_checks.h"

namespace infiniop {

// `rows` counts the beams of all searches.
struct BeamStepPlan : SamplerPlan {
    struct Args {
        void *scores, *beams, *tokens;
        const void *logits, *beam_scores;
    };

    BeamStepPlan(Desc scores, Desc beams, Desc tokens, Desc logits, Desc beam_scores);
    // A backend calls this on each beam's score, before it writes anything.
    void check_score(int64_t row, float score) const;
    [[noreturn]] void fail_row(int64_t row) const;

    Operand scores, beams, tokens, logits, beam_scores;
    int64_t width, count; // n and K
};

} // namespace infiniop
