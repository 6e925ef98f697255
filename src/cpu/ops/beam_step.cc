// Each beam lists its own K best, which the threads share out; then each search merges its beams'.
#include "ops/beam_step.h"

#include "cpu/backend.h"
#include "cpu/layout/elements.h"
#include "cpu/ops/first_fault.h"
#include "cpu/ops/row_sampler.h"

#include <cmath>

namespace infiniop::cpu {
namespace {

struct Continuation {
    bool operator<(const Continuation &other) const {
        if (score != other.score) return score > other.score;
        return beam != other.beam ? beam < other.beam : token < other.token;
    }

    double score;
    int32_t beam, token;
};

constexpr Continuation kNoContinuation = {-INFINITY, -1, -1};
// In a beam's first place, this marks a NaN among its logits.
constexpr int32_t kSpoilt = -2;

float beam_score(const BeamStepPlan &plan, const BeamStepPlan::Args &args, int64_t row) {
    return read_once(static_cast<const float *>(args.beam_scores)[plan.beam_scores.offset_of(row)]);
}

// Fills `depth` places.
void list_beam(const BeamStepPlan &plan, const BeamStepPlan::Args &args, int64_t row,
               const RowSampler &sampler, std::byte *scratch, Continuation *out, int64_t depth) {
    std::fill_n(out, depth, kNoContinuation);
    const double score = beam_score(plan, args, row);
    if (!std::isfinite(score)) return;
    // Unlike raw logprobs, processed ones are the same on every machine.
    SampleParams params = ParamsTraits<SampleParams>::defaults();
    params.random_source = INFINIOP_RANDOM_GIVEN;
    params.logprobs = INFINIOP_LOGPROBS_PROCESSED;
    RowOutputs outputs;
    outputs.top_count = depth;
    const RowResult result =
        sampler.sample(row_at(plan.logits, args.logits, row), params, nullptr, outputs, scratch);
    if (result.outcome == kRowHasNan) out->token = kSpoilt;
    for (int i = 0; i < result.top_count; ++i) {
        const Candidate &best = result.top[0], &own = result.top[i];
        const double gap = own.logit == best.logit ? 0 : best.logit - own.logit;
        const double total = score + best.logprob - gap;
        if (total >= -FLT_MAX) out[i] = {total, int32_t(row % plan.width), own.token};
    }
}

void merge_search(const BeamStepPlan &plan, const BeamStepPlan::Args &args, int64_t search,
                  Continuation *all, int64_t depth, FirstFault &failed) {
    int64_t listed = plan.width * depth;
    for (int64_t beam = 0; beam < plan.width; ++beam) {
        if (all[beam * depth].token != kSpoilt) continue;
        failed.note(search * plan.width + beam, kRowHasNan);
        listed = 0;
    }
    const int64_t found = std::min(listed, plan.count);
    std::partial_sort(all, all + found, all + listed);
    for (int64_t i = 0; i < plan.count; ++i) {
        const auto [score, beam, token] = i < found ? all[i] : kNoContinuation;
        const int64_t index = search * plan.count + i;
        static_cast<float *>(args.scores)[plan.scores.offset_of(index)] = float(score);
        store_integer(plan.beams, args.beams, plan.beams.offset_of(index), beam);
        store_integer(plan.tokens, args.tokens, plan.tokens.offset_of(index), token);
    }
}

} // namespace

Kernel<BeamStepPlan> CpuBackend::prepare(const BeamStepPlan &plan) const {
    const RowSampler sampler(isa_, plan.logits.dtype, plan.vocabulary);
    const size_t share = sampler.scratch_bytes();
    const Team team = team_for_sampling(plan.rows, plan.vocabulary);
    const int64_t depth = std::min(plan.count, plan.vocabulary);

    const auto run = [=, &plan](const BeamStepPlan::Args &args, Launch launch) {
        for (int64_t row = 0; row < plan.rows; ++row)
            plan.check_score(row, beam_score(plan, args, row));

        auto *lists = reinterpret_cast<Continuation *>(launch.workspace + team.size() * share);
        team.for_each(plan.rows, [&](int64_t row, int member) {
            list_beam(plan, args, row, sampler, launch.workspace + member * share,
                      lists + row * depth, depth);
        });
        FirstFault failed;
        for (int64_t search = 0; search < plan.scores.row_count(); ++search)
            merge_search(plan, args, search, lists + search * plan.width * depth, depth, failed);
        if (failed) plan.fail_row(failed.row());
    };
    return {team.size() * share + plan.rows * depth * sizeof(Continuation), run};
}

} // namespace infiniop::cpu
