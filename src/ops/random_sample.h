#pragma once

#include "ops/sampler_checks.h"
#include "ops/sampling_rule.h"

namespace infiniop {

struct RandomSamplePlan : SamplerPlan {
    struct Args {
        void *result;
        const void *logits;
        const float *random_val, *topp;
        const int *topk;
        const float *temperature;
        int batch_size;
    };

    RandomSamplePlan(Desc result, Desc logits, bool batched);
    void check(const Args &args, const CallMemory &memory) const;

    // A backend calls this once all rows are written, with the first that has no token.
    [[noreturn]] void fail_row(int64_t row, RowFault fault) const;

    Operand result, logits;
};

// The rule's second step.
inline bool is_greedy(const RandomSamplePlan::Args &args, int64_t row) {
    return args.random_val[row] == 0 || args.topp[row] == 0 || args.topk[row] == 1 ||
           args.temperature[row] == 0;
}

} // namespace infiniop
