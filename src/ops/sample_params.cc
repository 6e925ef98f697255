#include "ops/sample_params.h"

#include "core/float_mode.h"
#include "core/read_once.h"

#include <cmath>

namespace infiniop {
namespace {

// By infiniopSampleStep_t.
constexpr const char *kStepNames[kStepKinds] = {
    "temperature", "top_k",          "top_p",      "min_p", "typical_p", "top_n_sigma",
    "xtc",         "epsilon_cutoff", "eta_cutoff", "top_h", "penalties", "dry"};

constexpr Interval kFinite = {-FLT_MAX, FLT_MAX, "a finite value"};

void require_from(const char *name, int32_t value, int32_t least, InRow where) {
    require(value >= least, kBadParam, "{} is {}{}, expected {} or more", name, value, where,
            least);
}

void check_filters(const SampleParams &params, InRow where) {
    require_in("temperature", params.temperature, where, kNotNegative);
    require_in("top_p", params.top_p, where, kUnitInterval);
    require_in("min_p", params.min_p, where, kUnitInterval);
    require_in("typical_p", params.typical_p, where, {FLT_TRUE_MIN, 1, "a value in (0, 1]"});
    require_in("top_n_sigma", params.top_n_sigma, where, kFinite);
    require_in("xtc_probability", params.xtc_probability, where, kUnitInterval);
    require_in("xtc_threshold", params.xtc_threshold, where, kUnitInterval);
    require_in("epsilon_cutoff", params.epsilon_cutoff, where, kUnitInterval);
    require_in("eta_cutoff", params.eta_cutoff, where, kUnitInterval);
    require_in("top_h", params.top_h, where, kUnitInterval);
    require_in("dynatemp_range", params.dynatemp_range, where, kNotNegative);
    require_in("dynatemp_exponent", params.dynatemp_exponent, where, kNotNegative);
    require_from("min_keep", params.min_keep, 0, where);
    require_enum("keep_ties", params.keep_ties, where, INFINIOP_KEEP_TIES_TOP_K,
                 "infiniopKeepTies_t");
    require_enum("order", params.order, where, INFINIOP_SAMPLE_ORDER_JOINT,
                 "infiniopSampleOrder_t");
}

void check_draw(const SampleParams &params, InRow where) {
    require_random_source(params.random_source, where);
    require_in("uniform", params.uniform, where, kUnitInterval);
    require(params.mirostat >= 0 && params.mirostat <= 2, kBadParam,
            "mirostat is {}{}, expected 0, 1 or 2", params.mirostat, where);
    require_in("mirostat_tau", params.mirostat_tau, where, kNotNegative);
    require_in("mirostat_eta", params.mirostat_eta, where, kNotNegative);
    require_in("adaptive_target", params.adaptive_target, where,
               {-FLT_MAX, 1, "a finite value of at most 1"});
    require_in("adaptive_decay", params.adaptive_decay, where, kUnitInterval);
    require(!params.mirostat || params.adaptive_target < 0, kBadParam,
            "adaptive_target is {}{} and mirostat is {}, expected only one of them to be on",
            params.adaptive_target, where, params.mirostat);
    if (!std::isnan(params.state)) require_in("state", params.state, where, kFinite);
}

void check_edits(const SampleParams &params, InRow where) {
    require_in("repetition_penalty", params.repetition_penalty, where,
               {FLT_TRUE_MIN, FLT_MAX, "a finite value above 0"});
    require_in("frequency_penalty", params.frequency_penalty, where, kFinite);
    require_in("presence_penalty", params.presence_penalty, where, kFinite);
    if (params.penalty_last_n != kNoPenaltyWindow)
        require_from("penalty_last_n", params.penalty_last_n, -1, where);
    require_in("dry_multiplier", params.dry_multiplier, where, kNotNegative);
    require_in("dry_base", params.dry_base, where, kNotNegative);
    require_from("dry_allowed_length", params.dry_allowed_length, 0, where);
    require_from("dry_penalty_last_n", params.dry_penalty_last_n, -1, where);
    require_from("no_repeat_ngram_size", params.no_repeat_ngram_size, 0, where);
    require_from("min_tokens", params.min_tokens, 0, where);
    require(params.min_tokens == 0 || params.stop_tokens_length > 0, kBadParam,
            "min_tokens is {}{}, but there are no stop_tokens for it to forbid", params.min_tokens,
            where);
    require(params.allowed_tokens_length > 0 || !params.allowed_tokens, kBadParam,
            "allowed_tokens is empty{}, expected 1 token or more", where);
}

void check_steps(const SampleParams &params, InRow where) {
    bool listed[kStepKinds] = {};
    for (size_t i = 0; i < params.steps_length; ++i) {
        const int32_t step = read_once(params.steps[i]);
        require_enum("a step", step, where, kStepKinds - 1, "infiniopSampleStep_t");
        require(!listed[step], kBadParam, "the order has the step {} twice{}, expected it once",
                kStepNames[step], where);
        listed[step] = true;
    }
    for (int step = 0; step < INFINIOP_STEP_PENALTIES; ++step)
        require(listed[step] || !is_on(infiniopSampleStep_t(step), params), kBadParam,
                "{} is on{}, but the order has no step for it", kStepNames[step], where);
}

} // namespace

bool needs_history(const SampleParams &params) {
    return is_on(INFINIOP_STEP_DRY, params) || params.no_repeat_ngram_size > 0 ||
           params.bad_words_length > 0 ||
           (is_on(INFINIOP_STEP_PENALTIES, params) && params.penalty_last_n != kNoPenaltyWindow);
}

bool has_edits(const SampleParams &params) {
    return params.mask || params.allowed_tokens || params.bias_length > 0 ||
           params.min_tokens > 0 || needs_history(params) ||
           (is_on(INFINIOP_STEP_PENALTIES, params) &&
            params.prompt_length + params.history_length > 0);
}

void check_tokens(const char *name, const int32_t *tokens, size_t length, int32_t least,
                  size_t vocabulary, InRow where) {
    const auto last = int32_t(vocabulary - 1);
    const auto outside = [=](int32_t token) { return (token < least) | (token > last); };
    int any = 0; // without an early exit, the loop is vectorised
    for (size_t i = 0; i < length; ++i)
        any |= outside(tokens[i]);
    for (size_t i = 0; any && i < length; ++i)
        require(!outside(tokens[i]), kBadParam, "{} holds {}{}, expected token ids from 0 to {}",
                name, tokens[i], where, last);
}

void check_members(const SampleParams &params, size_t vocabulary, InRow where) {
    for_each_array(params, [=](const char *name, const void *array, size_t length) {
        require_array(name, array, length, where);
    });
    check_filters(params, where);
    check_draw(params, where);
    check_edits(params, where);
    // A tokenizer may have more tokens than the model has logits. Many more words than that are no
    // bitmask, but an entry for each token.
    const size_t words = (vocabulary + 31) / 32, most = words + std::max<size_t>(words / 2, 4);
    require(params.mask_words <= most && (params.mask_words > 0 || !params.mask), kBadShape,
            "mask has {} words{}, expected 1 to {} for {} logits", params.mask_words, where, most,
            vocabulary);
    require_enum("logprobs", params.logprobs, where, INFINIOP_LOGPROBS_PROCESSED,
                 "infiniopLogprobs_t");
    require_from("top_logprobs", params.top_logprobs, 0, where);
    require(params.vocab_size <= vocabulary, kBadParam,
            "vocab_size is {}{}, expected at most the {} logits of a row", params.vocab_size, where,
            vocabulary);
}

void check_params(const SampleParams &params, size_t vocabulary, InRow where) {
    check_members(params, vocabulary, where);
    if (params.steps) check_steps(params, where);
    check_tokens("history", params.history, params.history_length, -1, vocabulary, where);
    check_tokens("bias", params.bias_tokens, params.bias_length, 0, vocabulary, where);
    for (size_t i = 0; i < params.bias_length; ++i)
        require(!std::isnan(params.bias_values[i]), kBadParam,
                "bias is nan for token {}{}, expected a number", params.bias_tokens[i], where);

    // These come from a tokenizer, which may have more tokens than the model has logits.
    constexpr size_t kAnyId = size_t(INT32_MAX) + 1, kAnyToken = INFINIOP_MAX_VOCABULARY;
    check_tokens("prompt", params.prompt, params.prompt_length, -1, kAnyId, where);
    check_tokens("dry_breakers", params.dry_breakers, params.dry_breakers_length, -1, kAnyToken,
                 where);
    check_tokens("bad_words", params.bad_words, params.bad_words_length, -1, kAnyToken, where);
    check_tokens("stop_tokens", params.stop_tokens, params.stop_tokens_length, 0, kAnyToken, where);
    check_tokens("allowed_tokens", params.allowed_tokens, params.allowed_tokens_length, 0,
                 kAnyToken, where);
}

void SettingsPlan::take_logits(const Operand &logits, const Operand &status) {
    logits.require_dtype(kFloats);
    logits.require_rank(1, kMaxRank);
    take_rows(logits, logits.rank() > 1);
    rows = logits.row_count();
    take_status(status, logits.shape.without_last(), logits);
}

void SettingsPlan::take_status(const Operand &status, const Dims &batch, const Operand &source) {
    fails_rows_alone = bool(status);
    if (!status) return;
    status.require_dtype({INFINI_DTYPE_I32});
    status.require_shape(batch, source);
}

void SettingsPlan::check_settings(const ParamsArray<SampleParams> &all,
                                  const CallMemory &memory) const {
    all.check(rows);
    memory.require_unwritten("params", all.data(), all.bytes());
    for (size_t i = 0; i < all.count(); ++i) {
        const SampleParams params = all[i];
        if (!fails_rows_alone) check_params(params, vocabulary, all.where(i));
        for_each_array(params, [&](const char *name, const void *array, size_t length) {
            if (array && length <= INT32_MAX) memory.require_unwritten(name, array, 4 * length);
        });
    }
}

infiniStatus_t SettingsPlan::row_status(const SampleParams &params) const noexcept {
    try {
        // The caller may have changed the struct since `check`, and this is the copy that is used.
        (fails_rows_alone ? check_params : check_members)(params, vocabulary, {});
        return INFINI_STATUS_SUCCESS;
    } catch (const Error &error) {
        return error.status;
    }
}

void SettingsPlan::check_token(const Operand &tokens, int64_t row, int64_t token) const {
    require(is_token(token), kBadParam, "{} holds {}{}, expected -1 or ids from 0 to {}",
            tokens.name, token, InRow{batched ? row : -1}, vocabulary - 1);
}

infiniStatus_t status_of(RowFault fault) {
    return fault == kRowOutOfMemory ? INFINI_STATUS_INTERNAL_ERROR : kBadParam;
}

infiniStatus_t status_after(infiniStatus_t checked, int32_t outcome) {
    return checked != INFINI_STATUS_SUCCESS || outcome >= 0 ? checked
                                                            : status_of(RowFault(outcome));
}

void fail_row(int64_t row, RowFault fault) {
    require(fault != kRowOutOfMemory, status_of(fault), "out of memory");
    fail(kBadParam, "row {} of logits holds {}, so it has no token", row,
         fault == kRowHasNan ? "a NaN" : "nothing but -inf after its mask and bias");
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopInitSampleParams(infiniopSampleParams_t *params, size_t size) {
    return guard("sample",
                 [&] { write_params(params, size, ParamsTraits<SampleParams>::defaults()); });
}

infiniStatus_t infiniopCheckSampleParams(const infiniopSampleParams_t *params, size_t vocabulary) {
    return guard("sample", [&] {
        const DefaultFloatMode mode;
        require(vocabulary >= 1 && vocabulary <= INFINIOP_MAX_VOCABULARY, kBadParam,
                "vocabulary is {}, expected 1 to {}", vocabulary, INFINIOP_MAX_VOCABULARY);
        check_params(read_params(params), vocabulary, {});
    });
}
