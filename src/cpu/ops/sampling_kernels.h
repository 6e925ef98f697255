// What src/cpu/simd/sampling.cc offers for each instruction set.
#pragma once

#include "cpu/machine/isa.h"
#include "ops/sampling_rule.h"
#include "ops/sampling_steps.h"

#include <infiniop/ops/sample.h>

namespace infiniop::cpu {

// One row's settings for the steps and the draw, checked.
struct DrawRule {
    float uniform, temperature, top_p;
    int top_k; // 1 is greedy, and ignores the others
    float min_p = 0;
    StepOrder order = kJointOrder;
};

struct LogitRow {
    const void *data;
    infiniDtype_t dtype;
    int size;
};

struct Candidate {
    double logit;
    float logprob;
    int32_t token;
};

// What a row is to report beside its token, and the answers.
struct Report {
    infiniopLogprobs_t logprobs;
    int top_count;  // wanted; then, found
    Candidate *top; // in no order
    float *probs;   // NULL, or as many as the row has logits
    float logprob;
};

struct SamplingKernels {
    // The scratch for one row, a multiple of 64 bytes. Only rows with bias, penalties or a mask are
    // `edited`.
    size_t (*scratch_bytes)(infiniDtype_t dtype, int size, bool edited);

    // The next three kernels return a token, or a RowFault.

    int32_t (*draw)(LogitRow logits, const DrawRule &rule, std::byte *scratch);
    // Takes the mask, bias and penalties from `params`.
    int32_t (*sample)(LogitRow logits, const infiniopSampleParams_t &params, const DrawRule &rule,
                      Report &report, std::byte *scratch);
    // Draws, by id, from max(target - draft, 0). Without a draft, `excluded` alone gets 0.
    int32_t (*draw_residual)(LogitRow target, const void *draft, int excluded, float uniform);

    double (*value_at)(LogitRow row, int token);
};

INFINIOP_PER_ISA(SamplingKernels, sampling_kernels)

} // namespace infiniop::cpu
