#pragma once

#include "core/plan.h"
#include "ops/sampling_rule.h"

namespace infiniop {

// Both forms: a single row is a batch of one.
struct RandomSamplePlan : Plan {
    static constexpr bool kCapturable = false;
    struct Args {
        void *result;
        const void *logits;
        const float *random_val, *topp;
        const int *topk;
        const float *temperature;
        int batch_size;
    };

    RandomSamplePlan(infiniopTensorDescriptor_t result, infiniopTensorDescriptor_t logits,
                     bool batched);
    void check(const Args &args, const CallMemory &memory) const;

    // For a backend to call once all rows are written, with the first that has no token.
    [[noreturn]] void fail_row(int64_t row, RowFault fault) const;

    Operand result, logits;
    bool batched;
    int64_t rows, vocabulary;
    int64_t result_stride, row_stride; // in elements
};

// The rule's second step.
inline bool is_greedy(const RandomSamplePlan::Args &args, int64_t row) {
    return args.random_val[row] == 0 || args.topp[row] == 0 || args.topk[row] == 1 ||
           args.temperature[row] == 0;
}

} // namespace infiniop
