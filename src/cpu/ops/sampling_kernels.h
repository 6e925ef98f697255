// What src/cpu/simd/sampling.cc offers for each instruction set.
#pragma once

#include "cpu/machine/isa.h"
#include "ops/draw_rule.h"
#include "ops/sampling_rule.h"

namespace infiniop::cpu {

struct LogitRow {
    const void *data;
    infiniDtype_t dtype;
    int size;
};

// What bias, penalties and DRY have for one token.
struct Edit {
    static constexpr int32_t kUnseen = -1;

    int32_t token;
    int32_t count; // its uses, as the frequency penalty counts them
    float bias, dry;
};

// The tokens of a row that are forbidden or edited. Both bitmaps run to a multiple of 512 tokens.
struct Edits {
    const uint32_t *untouched; // set for those that are neither
    const uint32_t *edited;    // set for those in the list, which holds no forbidden one
    const int32_t *places;     // of those in the list, by id
    const Edit *list;
    int count;
};

struct Candidate {
    double logit;
    float logprob;
    int32_t token;
};

// What a row is to report beside its token. Each pointer is NULL, or says where.
struct Report {
    // These are of the distribution that `kind` names, and are left as they are if it has none.
    infiniopLogprobs_t kind = INFINIOP_LOGPROBS_NONE;
    float *logprob = nullptr, *entropy = nullptr;
    int *rank = nullptr;
    Candidate *scored = nullptr; // given tokens, of the row or -1, which get their logprobs
    int scored_count = 0;
    int top_count = 0;        // wanted; then, found
    Candidate *top = nullptr; // the kernel points this into its scratch; they are in no order

    float *probs = nullptr, *scores = nullptr;
    uint32_t *kept = nullptr; // zeroed
    float state = __builtin_nanf("");
};

// What a slice of a row is to tell the other slices.
struct SliceReport {
    float temperature; // at which to weigh the edited logits; 0 not to
    bool weighs_raw;
    int depth;        // how many of the best to list
    Candidate *given; // tokens of the slice or -1, which get their edited logits
    int given_count;

    // In a mass, the top weighs 1. It stays NaN if the top is not finite.
    double mass = __builtin_nan(""), raw_mass = __builtin_nan("");
    float raw_top = -__builtin_inff();
    Candidate *best = nullptr; // the kernel points this into its scratch; they are by ascending id
};

struct SamplingKernels {
    // The scratch for one row, a multiple of 64 bytes. `draw` needs less than `sample`.
    size_t (*scratch_bytes)(infiniDtype_t dtype, int size, bool for_sample);

    // The next three kernels return a token, or a RowFault.

    // For a rule without edits, and without adaptive-p.
    int32_t (*draw)(LogitRow logits, const DrawRule &rule, std::byte *scratch);
    // `edits` is NULL if there are none.
    int32_t (*sample)(LogitRow logits, const Edits *edits, const DrawRule &rule, Report &report,
                      std::byte *scratch);
    // Draws, by id, from max(target - draft, 0). Without a draft, `excluded` alone gets 0.
    int32_t (*draw_residual)(LogitRow target, LogitRow draft, int excluded, float uniform);

    // Returns the number of best tokens, or kRowHasNan. All edits are made before any step.
    int32_t (*summarize)(LogitRow slice, const Edits *edits, const SampleParams &params,
                         SliceReport &report, std::byte *scratch);

    double (*value_at)(LogitRow row, int token);
};

INFINIOP_PER_ISA(SamplingKernels, sampling_kernels)

} // namespace infiniop::cpu
