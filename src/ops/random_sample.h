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

    // A row's k, from 1 to the vocabulary. It is 1 for every kind of greedy row.
    int top_k(const Args &args, int64_t row) const;

    // A backend calls this once all rows are written, with the first that has no token.
    [[noreturn]] void fail_row(int64_t row, RowFault fault) const;

    Operand result, logits;
};

} // namespace infiniop
