// The steps between a row's logits and its token. Plain data: kernels include this.
#pragma once

#include <infiniop/ops/sample_params.h>

namespace infiniop {

using SampleParams = infiniopSampleParams_t;

constexpr int kStepKinds = INFINIOP_STEP_DRY + 1;

// One row's settings, with the order spelt out and the random numbers drawn.
struct DrawRule {
    const SampleParams &params;
    float uniform;
    int vocabulary;
    // transformers lets min_keep raise k, and llama.cpp does not.
    bool min_keep_binds_top_k = false;
    // Whether they edit the row before the first step.
    bool penalties_first = false, dry_first = false;
    // Only those that do something.
    int step_count = 0;
    infiniopSampleStep_t steps[kStepKinds] = {};
};

// `params` have been checked, and outlive the rule.
DrawRule rule_of(const SampleParams &params, int vocabulary);

// Whether the settings of a step switch it on.
inline bool is_on(infiniopSampleStep_t step, const SampleParams &params) {
    const auto inside_unit = [](float value) { return value > 0 && value < 1; };
    switch (step) {
    case INFINIOP_STEP_TEMPERATURE: return params.temperature != 1 || params.dynatemp_range > 0;
    case INFINIOP_STEP_TOP_K: return params.top_k > 0;
    case INFINIOP_STEP_TOP_P: return params.top_p < 1;
    case INFINIOP_STEP_MIN_P: return params.min_p > 0;
    case INFINIOP_STEP_TYPICAL_P: return params.typical_p < 1;
    case INFINIOP_STEP_TOP_N_SIGMA: return params.top_n_sigma > 0;
    case INFINIOP_STEP_XTC: return params.xtc_probability > 0 && params.xtc_threshold <= 0.5f;
    case INFINIOP_STEP_EPSILON_CUTOFF: return inside_unit(params.epsilon_cutoff);
    case INFINIOP_STEP_ETA_CUTOFF: return inside_unit(params.eta_cutoff);
    case INFINIOP_STEP_TOP_H: return params.top_h > 0;
    case INFINIOP_STEP_PENALTIES:
        return params.penalty_last_n != 0 &&
               (params.repetition_penalty != 1 || params.frequency_penalty != 0 ||
                params.presence_penalty != 0);
    case INFINIOP_STEP_DRY:
        return params.dry_multiplier > 0 && params.dry_base >= 1 && params.dry_penalty_last_n != 0;
    default: return false;
    }
}

} // namespace infiniop
