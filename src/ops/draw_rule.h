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
bool is_on(infiniopSampleStep_t step, const SampleParams &params);

} // namespace infiniop
