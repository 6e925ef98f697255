// One row's way from its settings to its outputs, for every operator that takes settings.
#pragma once

#include "core/operand.h"
#include "cpu/ops/edit_list.h"

namespace infiniop::cpu {

// Where one row's outputs go. Each pointer is NULL, or says where.
struct RowOutputs {
    float *logprob = nullptr, *entropy = nullptr, *probs = nullptr, *scores = nullptr;
    int32_t *kept = nullptr;
    bool wants_rank = false;
    int64_t top_count = 0;
};

// The outputs whose types or strides are for the caller to know.
struct RowResult {
    // The i-th of the top tokens, or else a filler.
    Candidate top_at(int64_t i) const;
    // Fills a row of those two outputs, which are absent or like each other.
    void store_top(const Operand &tokens, void *tokens_data, const Operand &logprobs,
                   void *logprobs_data, int64_t row) const;

    int32_t outcome; // a token or a RowFault
    int rank;
    float state;
    const Candidate *top; // in the scratch
    int top_count;
};

// The order of the ranks, for anything that has a logit and a token.
inline constexpr auto ranks_before = [](const auto &a, const auto &b) {
    return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

class RowSampler {
public:
    RowSampler(Isa isa, infiniDtype_t dtype, int64_t vocabulary);

    // For each thread.
    size_t scratch_bytes() const { return kernel_bytes_ + EditList::bytes(vocabulary_); }

    // `params` have been checked. `history` is NULL, or holds their prompt and history.
    RowResult sample(const void *logits, const SampleParams &params, History *history,
                     const RowOutputs &outputs, std::byte *scratch) const noexcept;
    // Writes the outputs of a row that has no token.
    RowResult fail(const RowOutputs &outputs, RowFault fault = kRowHasNoCandidate) const noexcept;

    // Gives each token that is not -1 its logprob. Returns a RowFault, or 0 or more.
    int32_t score(const void *logits, const SampleParams &params, Candidate *tokens, int count,
                  std::byte *scratch) const noexcept;

private:
    // Writes what stands for "none", except in the probs and scores of the tokens before `from`.
    void clear(const RowOutputs &outputs, int from) const;
    int32_t run(const void *logits, const DrawRule &rule, History *history, Report &report,
                std::byte *scratch) const noexcept;

    const SamplingKernels &kernels_;
    infiniDtype_t dtype_;
    int vocabulary_;
    size_t kernel_bytes_;
};

// The same way for a slice of up to `length` of a row's logits, which ends at its best tokens.
class SliceSampler {
public:
    SliceSampler(Isa isa, infiniDtype_t dtype, int64_t length, int64_t vocabulary);

    size_t scratch_bytes() const { return bytes_; }
    double value_at(LogitRow slice, int token) const { return kernels_.value_at(slice, token); }

    // The slice is not empty, and lies within the `size` tokens that `params` are about. Returns
    // the number of best tokens, or a RowFault.
    int32_t summarize(LogitRow slice, int start, const SampleParams &params, int size,
                      SliceReport &report, std::byte *scratch) const noexcept;

private:
    const SamplingKernels &kernels_;
    size_t own_edits_at_, all_edits_at_, bytes_;
};

} // namespace infiniop::cpu
