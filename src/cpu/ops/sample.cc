#include "ops/sample.h"

#include "cpu/backend.h"
#include "cpu/layout/elements.h"
#include "cpu/ops/first_fault.h"
#include "cpu/ops/row_sampler.h"
#include "ops/sample_batch.h"

#include <cmath>

namespace infiniop::cpu {
namespace {

// A row's element of an optional output, or NULL.
template <class T>
T *element_of(const Operand &output, void *data, int64_t row) {
    return output ? static_cast<T *>(data) + output.offset_of(row) : nullptr;
}
template <class T>
T *row_of(const Operand &output, void *data, int64_t row) {
    return output ? static_cast<T *>(data) + output.offset_of_row(row) : nullptr;
}

// Returns a token or a RowFault.
int32_t sample_row(const SamplePlan &plan, const SamplePlan::Args &args, int64_t row,
                   const RowSampler &sampler, std::byte *scratch) {
    const RowOutputs outputs = {element_of<float>(plan.logprobs, args.logprobs, row),
                                element_of<float>(plan.entropy, args.entropy, row),
                                row_of<float>(plan.probs, args.probs, row),
                                row_of<float>(plan.scores, args.scores, row),
                                row_of<int32_t>(plan.kept, args.kept, row),
                                bool(plan.rank),
                                plan.top_count};
    const SampleParams params = args.params[row];
    const infiniStatus_t status = plan.row_status(params);
    const RowResult result = status == INFINI_STATUS_SUCCESS
                                 ? sampler.sample(row_at(plan.logits, args.logits, row), params,
                                                  nullptr, outputs, scratch)
                                 : sampler.fail(outputs);

    const auto store = [row](const Operand &output, void *data, int64_t value) {
        if (output) store_integer(output, data, output.offset_of(row), value);
    };
    store(plan.tokens, args.tokens, std::max(result.outcome, -1));
    store(plan.status, args.status, status_after(status, result.outcome));
    store(plan.rank, args.rank, result.rank);
    if (plan.state) *element_of<float>(plan.state, args.state, row) = result.state;
    result.store_top(plan.top_tokens, args.top_tokens, plan.top_logprobs, args.top_logprobs, row);
    return result.outcome;
}

void take_turn(const SampleBatchPlan &plan, const SampleBatchPlan::Args &args, int64_t row,
               const RowSampler &sampler, std::byte *scratch) {
    const BatchOptions &options = args.batch->options;
    const auto at = [row](auto *array, int64_t width = 1) {
        return array ? array + row * width : nullptr;
    };
    const int64_t top_count = options.top_tokens ? options.top_count : 0;
    const RowOutputs outputs = {at(options.logprobs),
                                at(options.entropy),
                                at(options.probs, plan.vocabulary),
                                at(options.scores, plan.vocabulary),
                                at(options.kept, divide_up(plan.vocabulary, 32)),
                                options.rank != nullptr,
                                top_count};
    Turn &turn = args.batch->turns[row];
    const void *logits = element_at(plan.logits, args.logits, row * args.row_stride);
    const RowResult result =
        turn.is_drawn() ? sampler.sample(logits, turn.params, turn.history, outputs, scratch)
                        : sampler.fail(outputs);
    turn.outcome = result.outcome;
    turn.state = result.state;

    args.tokens[row] = std::max(result.outcome, -1);
    if (options.status)
        options.status[row] = status_after(turn.status, turn.request ? result.outcome : 0);
    if (options.rank) options.rank[row] = result.rank;
    for (int64_t i = 0; i < top_count; ++i) {
        options.top_tokens[row * top_count + i] = result.top_at(i).token;
        options.top_logprobs[row * top_count + i] = result.top_at(i).logprob;
    }
}

int64_t token_to_score(const ScorePlan &plan, const ScorePlan::Args &args, int64_t index) {
    return load_integer(plan.tokens, args.tokens, plan.tokens.offset_of(index));
}

// Returns a RowFault, or 0 or more. `scored` has room for the row's tokens.
int32_t score_row(const ScorePlan &plan, const ScorePlan::Args &args, int64_t row,
                  const RowSampler &sampler, std::byte *scratch, Candidate *scored) {
    const SampleParams params = args.params[row];
    infiniStatus_t status = plan.row_status(params);
    for (int64_t i = 0; i < plan.width; ++i) {
        const int64_t token = token_to_score(plan, args, row * plan.width + i);
        if (!plan.is_token(token)) status = kBadParam;
        scored[i] = {0, NAN, int32_t(token)};
    }
    int32_t outcome = kRowHasNoCandidate;
    if (status == INFINI_STATUS_SUCCESS)
        outcome = sampler.score(row_at(plan.logits, args.logits, row), params, scored,
                                int(plan.width), scratch);
    if (plan.status)
        *element_of<int32_t>(plan.status, args.status, row) = status_after(status, outcome);
    for (int64_t i = 0; i < plan.width; ++i)
        *element_of<float>(plan.logprobs, args.logprobs, row * plan.width + i) =
            outcome < 0 ? NAN : scored[i].logprob;
    return outcome;
}

} // namespace

Kernel<SamplePlan> CpuBackend::prepare(const SamplePlan &plan) const {
    const RowSampler sampler(isa_, plan.logits.dtype, plan.vocabulary);
    const size_t share = sampler.scratch_bytes();
    const Team team = team_for_sampling(plan.rows, plan.vocabulary);

    const auto run = [=, &plan](const SamplePlan::Args &args, Launch launch) {
        FirstFault failed;
        team.for_each(plan.rows, [&](int64_t row, int member) {
            failed.note(row,
                        sample_row(plan, args, row, sampler, launch.workspace + member * share));
        });
        if (failed && !plan.status) fail_row(failed.row(), failed.fault());
    };
    return {team.size() * share, run};
}

Kernel<SampleBatchPlan> CpuBackend::prepare(const SampleBatchPlan &plan) const {
    const RowSampler sampler(isa_, plan.logits.dtype, plan.vocabulary);
    const size_t share = sampler.scratch_bytes();
    const Team team = team_for_sampling(INFINIOP_MAX_BATCH, plan.vocabulary);

    const auto run = [=, &plan](const SampleBatchPlan::Args &args, Launch launch) {
        const auto rows = int64_t(args.batch->turns.size());
        team.cut_to(sampling_bytes(rows, plan.vocabulary))
            .for_each(rows, [&](int64_t row, int member) {
                take_turn(plan, args, row, sampler, launch.workspace + member * share);
            });
        plan.finish(args);
    };
    return {team.size() * share, run};
}

Kernel<ScorePlan> CpuBackend::prepare(const ScorePlan &plan) const {
    const RowSampler sampler(isa_, plan.logits.dtype, plan.vocabulary);
    const size_t share = sampler.scratch_bytes() + aligned(plan.width * sizeof(Candidate));
    const Team team = team_for_sampling(plan.rows, plan.vocabulary);

    const auto run = [=, &plan](const ScorePlan::Args &args, Launch launch) {
        for (int64_t i = 0; i < plan.tokens.count && !plan.status; ++i)
            plan.check_token(plan.tokens, i / plan.width, token_to_score(plan, args, i));

        FirstFault failed;
        team.for_each(plan.rows, [&](int64_t row, int member) {
            std::byte *scratch = launch.workspace + member * share;
            auto *scored = reinterpret_cast<Candidate *>(scratch + sampler.scratch_bytes());
            failed.note(row, score_row(plan, args, row, sampler, scratch, scored));
        });
        if (failed && !plan.status) fail_row(failed.row(), failed.fault());
    };
    return {team.size() * share, run};
}

} // namespace infiniop::cpu
