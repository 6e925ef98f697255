// The defaults of a sampler's settings, and the rules on them.
#pragma once

#include "ops/draw_rule.h"
#include "ops/sampler_checks.h"
#include "ops/sampling_rule.h"

#include <limits>

namespace infiniop {

// The penalty_last_n under which only the repetition penalty counts the prompt.
constexpr int32_t kNoPenaltyWindow = INT32_MIN;

template <>
struct ParamsTraits<SampleParams> {
    static constexpr size_t kFirstSize = offsetof(SampleParams, mask_words) + sizeof(size_t);
    static constexpr SampleParams defaults() {
        SampleParams params = {};
        params.temperature = 1;
        params.top_p = 1;
        params.repetition_penalty = 1;
        params.logprobs = INFINIOP_LOGPROBS_RAW;
        params.top_logprobs = INT32_MAX;
        params.typical_p = 1;
        params.xtc_threshold = 0.1f;
        params.dynatemp_exponent = 1;
        params.mirostat_tau = 5;
        params.mirostat_eta = 0.1f;
        params.adaptive_target = -1;
        params.adaptive_decay = 0.9f;
        params.state = std::numeric_limits<float>::quiet_NaN();
        params.penalty_last_n = kNoPenaltyWindow;
        params.dry_base = 1.75f;
        params.dry_allowed_length = 2;
        params.dry_penalty_last_n = 64;
        return params;
    }
};

// Calls visit(name, pointer, length) on each of the struct's arrays, whose elements have 4 bytes.
template <class Params, class Visit>
void for_each_array(Params &params, Visit visit) {
    visit("history", params.history, params.history_length);
    visit("prompt", params.prompt, params.prompt_length);
    visit("bias", params.bias_tokens, params.bias_length);
    visit("bias_values", params.bias_values, params.bias_length);
    visit("mask", params.mask, params.mask_words);
    visit("steps", params.steps, params.steps_length);
    visit("dry_breakers", params.dry_breakers, params.dry_breakers_length);
    visit("bad_words", params.bad_words, params.bad_words_length);
    visit("stop_tokens", params.stop_tokens, params.stop_tokens_length);
    visit("allowed_tokens", params.allowed_tokens, params.allowed_tokens_length);
}

// How many of a row's logits are tokens, and not padding.
inline int unpadded_size(const SampleParams &params, int64_t vocabulary) {
    return int(params.vocab_size ? params.vocab_size : vocabulary);
}

// Whether the settings forbid or edit anything.
bool has_edits(const SampleParams &params);
// Whether they look at the order of the tokens, and so need a History.
bool needs_history(const SampleParams &params);

// Checks the struct's own members, and reads none of its arrays.
void check_members(const SampleParams &params, size_t vocabulary, InRow where);
// Checks the arrays too.
void check_params(const SampleParams &params, size_t vocabulary, InRow where);
// Requires ids from `least`, which is 0 or -1, to below `vocabulary`.
void check_tokens(const char *name, const int32_t *tokens, size_t length, int32_t least,
                  size_t vocabulary, InRow where);

// What Sample and Score share: rows of logits, with settings for each and an optional status.
struct SettingsPlan : SamplerPlan {
    // With a status output, this leaves each row's parameters to `row_status`.
    void check_settings(const ParamsArray<SampleParams> &params, const CallMemory &memory) const;
    infiniStatus_t row_status(const SampleParams &params) const noexcept;

    // Of the tokens that are given to be scored. Without a status output, a backend calls
    // `check_token` on each before it writes anything.
    bool is_token(int64_t token) const { return token >= -1 && token < vocabulary; }
    void check_token(const Operand &tokens, int64_t row, int64_t token) const;

protected:
    // Call this once `status` and `logits` are declared.
    void take_logits(const Operand &logits, const Operand &status);
    // `source` is the operand that the batch's shape follows from.
    void take_status(const Operand &status, const Dims &batch, const Operand &source);

    bool fails_rows_alone = false;
};

[[noreturn]] void fail_row(int64_t row, RowFault fault);
infiniStatus_t status_of(RowFault fault);
// Of a row, from that of its settings, and from its token or RowFault.
infiniStatus_t status_after(infiniStatus_t checked, int32_t outcome);

} // namespace infiniop
