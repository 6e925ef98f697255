#include "cpu/ops/row_sampler.h"

#include "cpu/layout/elements.h"

#include <cmath>
#include <optional>

namespace infiniop::cpu {
namespace {

// Returns use(the row's EditList), or else a RowFault.
template <class Use>
int32_t with_edits(const SampleParams &params, History *history, int size, std::byte *memory,
                   const Use &use) {
    try {
        std::optional<History> copied;
        if (!history && needs_history(params)) history = &copied.emplace(params);
        return use(EditList(params, history, size, memory));
    } catch (const std::bad_alloc &) {
        return kRowOutOfMemory;
    }
}

} // namespace

Candidate RowResult::top_at(int64_t i) const {
    return i < top_count ? top[i] : Candidate{-INFINITY, -INFINITY, -1};
}

void RowResult::store_top(const Operand &tokens, void *tokens_data, const Operand &logprobs,
                          void *logprobs_data, int64_t row) const {
    if (tokens.empty()) return;
    void *own_tokens = row_at(tokens, tokens_data, row);
    auto *own_logprobs = static_cast<float *>(row_at(logprobs, logprobs_data, row));
    for (int64_t i = 0; i < tokens.shape[-1]; ++i) {
        const Candidate entry = top_at(i);
        store_integer(tokens, own_tokens, i * tokens.strides[-1], entry.token);
        own_logprobs[i * logprobs.strides[-1]] = entry.logprob;
    }
}

RowSampler::RowSampler(Isa isa, infiniDtype_t dtype, int64_t vocabulary)
    : kernels_(sampling_kernels(isa)), dtype_(dtype), vocabulary_(int(vocabulary)),
      kernel_bytes_(kernels_.scratch_bytes(dtype, vocabulary_, true)) {}

int32_t RowSampler::run(const void *logits, const DrawRule &rule, History *history, Report &report,
                        std::byte *scratch) const noexcept {
    const SampleParams &params = rule.params;
    const LogitRow row = {logits, dtype_, rule.vocabulary};
    if (!has_edits(params)) return kernels_.sample(row, nullptr, rule, report, scratch);
    return with_edits(params, history, row.size, scratch + kernel_bytes_,
                      [&](const EditList &list) {
                          const Edits edits = list.edits();
                          return kernels_.sample(row, &edits, rule, report, scratch);
                      });
}

void RowSampler::clear(const RowOutputs &outputs, int from) const {
    for (float *output : {outputs.logprob, outputs.entropy})
        if (output) *output = NAN;
    if (outputs.probs) std::fill(outputs.probs + from, outputs.probs + vocabulary_, 0.0f);
    if (outputs.scores) std::fill(outputs.scores + from, outputs.scores + vocabulary_, -INFINITY);
    if (outputs.kept) std::fill_n(outputs.kept, divide_up(vocabulary_, 32), 0);
}

RowResult RowSampler::sample(const void *logits, const SampleParams &params, History *history,
                             const RowOutputs &outputs, std::byte *scratch) const noexcept {
    const int size = unpadded_size(params, vocabulary_);
    int rank = -1;
    Report report;
    report.logprob = outputs.logprob;
    report.entropy = outputs.entropy;
    report.rank = outputs.wants_rank ? &rank : nullptr;
    report.top_count = int(std::min<int64_t>({outputs.top_count, params.top_logprobs, size}));
    if (report.logprob || report.entropy || report.rank || report.top_count > 0)
        report.kind = infiniopLogprobs_t(params.logprobs);
    report.probs = outputs.probs;
    report.scores = outputs.scores;
    report.kept = reinterpret_cast<uint32_t *>(outputs.kept);
    clear(outputs, size);

    const int32_t token = run(logits, rule_of(params, size), history, report, scratch);
    if (token < 0) return fail(outputs, RowFault(token));
    std::sort(report.top, report.top + report.top_count, ranks_before);
    return {token, rank, report.state, report.top, report.top_count};
}

RowResult RowSampler::fail(const RowOutputs &outputs, RowFault fault) const noexcept {
    clear(outputs, 0);
    return {fault, -1, NAN, nullptr, 0};
}

int32_t RowSampler::score(const void *logits, const SampleParams &params, Candidate *tokens,
                          int count, std::byte *scratch) const noexcept {
    const int size = unpadded_size(params, vocabulary_);
    for (int i = 0; i < count; ++i)
        if (tokens[i].token >= size) // padding
            tokens[i] = {0, params.logprobs ? -INFINITY : NAN, -1};

    // The raw distribution depends on no setting but the size.
    constexpr SampleParams kPlain = ParamsTraits<SampleParams>::defaults();
    DrawRule rule = params.logprobs == INFINIOP_LOGPROBS_PROCESSED ? rule_of(params, size)
                                                                   : DrawRule{kPlain, 0, size};
    rule.uniform = 0; // which takes the best token, without a search
    Report report;
    report.kind = infiniopLogprobs_t(params.logprobs);
    report.scored = tokens;
    report.scored_count = count;
    return run(logits, rule, nullptr, report, scratch);
}

SliceSampler::SliceSampler(Isa isa, infiniDtype_t dtype, int64_t length, int64_t vocabulary)
    : kernels_(sampling_kernels(isa)),
      own_edits_at_(kernels_.scratch_bytes(dtype, int(length), true)),
      all_edits_at_(own_edits_at_ + EditList::bytes(int(length))),
      bytes_(all_edits_at_ + EditList::bytes(int(vocabulary))) {}

int32_t SliceSampler::summarize(LogitRow slice, int start, const SampleParams &params, int size,
                                SliceReport &report, std::byte *scratch) const noexcept {
    if (!has_edits(params)) return kernels_.summarize(slice, nullptr, params, report, scratch);
    // Whether a stop token is forbidden depends on what else the whole row allows.
    return with_edits(params, nullptr, size, scratch + all_edits_at_, [&](const EditList &all) {
        const Edits edits = EditList(all, start, slice.size, scratch + own_edits_at_).edits();
        return kernels_.summarize(slice, &edits, params, report, scratch);
    });
}

} // namespace infiniop::cpu
