#include "ops/verify_draft.h"

#include "cpu/backend.h"
#include "cpu/layout/elements.h"
#include "cpu/ops/first_fault.h"
#include "cpu/ops/sampling_kernels.h"
#include "ops/randomness.h"

namespace infiniop::cpu {
namespace {

using DraftArgs = VerifyDraftPlan::Args;

int64_t draft_token(const VerifyDraftPlan &plan, const DraftArgs &args, int64_t row,
                    int64_t position) {
    return load_integer(plan.draft_tokens, args.draft_tokens,
                        plan.offset_of(row, position, plan.draft_tokens));
}

// The positions that a row's draft has: those before its padding, and before its first -1.
int64_t draft_length(const VerifyDraftPlan &plan, const DraftArgs &args, int64_t row) {
    const int64_t most =
        plan.draft_length - bounded(args.params[row].padding, plan.draft_length + 1);
    int64_t length = 0;
    while (length < most && draft_token(plan, args, row, length) != -1)
        ++length;
    return length;
}

void check_draft(const VerifyDraftPlan &plan, const DraftArgs &args, int64_t row) {
    for (int64_t i = 0, end = draft_length(plan, args, row); i < end; ++i)
        plan.check_draft_token(row, draft_token(plan, args, row, i));
}

infiniStatus_t row_status(const VerifyDraftPlan &plan, const DraftArgs &args,
                          int64_t row) noexcept {
    try {
        plan.check_params(args.params[row], {});
        check_draft(plan, args, row);
        return INFINI_STATUS_SUCCESS;
    } catch (const Error &error) {
        return error.status;
    }
}

struct Verdict {
    int64_t accepted;
    int32_t token; // the one drawn after those, or a RowFault
};

Verdict verify(const VerifyDraftPlan &plan, const DraftArgs &args, int64_t row,
               const SamplingKernels &kernels) {
    const VerifyDraftPlan::Params params = args.params[row];
    const uint64_t seed = seed_from(params.random_source, params.seed);
    const auto uniform = [&](int64_t position, Purpose purpose) {
        if (params.random_source != INFINIOP_RANDOM_GIVEN || !params.uniforms)
            return uniform_at(seed, params.step + position, purpose);
        return params.uniforms[purpose == Purpose::kAccept ? position : plan.draft_length];
    };
    const auto probs_at = [&](const Operand &probs, const void *data, int64_t position) {
        return LogitRow{element_at(probs, data, plan.offset_of(row, position, probs)), probs.dtype,
                        int(probs.shape[-1])};
    };
    const auto is_probability = [](double value) { return value >= 0 && value <= DBL_MAX; };

    const auto value_at = [&](LogitRow probs, int token) {
        return token < probs.size ? kernels.value_at(probs, token) : 0;
    };

    const int64_t length = draft_length(plan, args, row);
    for (int64_t position = 0;; ++position) {
        const LogitRow target = probs_at(plan.target_probs, args.target_probs, position);
        int32_t token = kRowHasNoCandidate;
        if (position < length) {
            const int proposed =
                int(bounded(draft_token(plan, args, row, position), INFINIOP_MAX_VOCABULARY));
            const LogitRow draft = plan.draft_probs
                                       ? probs_at(plan.draft_probs, args.draft_probs, position)
                                       : LogitRow{};
            const double p = value_at(target, proposed);
            const double q = draft.data ? value_at(draft, proposed) : 1;
            if (!is_probability(p) || !is_probability(q)) return {0, kRowHasNan};
            if (uniform(position, Purpose::kAccept) * q < p) continue;
            token = kernels.draw_residual(target, draft, proposed,
                                          uniform(position, Purpose::kResample));
        }
        if (token == kRowHasNoCandidate)
            token = kernels.draw_residual(target, {}, -1, uniform(position, Purpose::kResample));
        return {position, token};
    }
}

} // namespace

Kernel<VerifyDraftPlan> CpuBackend::prepare(const VerifyDraftPlan &plan) const {
    const SamplingKernels &kernels = sampling_kernels(isa_);
    const Team team = team_for_sampling(plan.rows, plan.vocabulary);

    const auto run = [=, &plan, &kernels](const DraftArgs &args, Launch) {
        for (int64_t row = 0; row < plan.rows && !plan.status; ++row)
            check_draft(plan, args, row);

        FirstFault failed;
        team.for_each(plan.rows, [&](int64_t row, int) {
            const infiniStatus_t refused =
                plan.status ? row_status(plan, args, row) : INFINI_STATUS_SUCCESS;
            const Verdict verdict =
                refused ? Verdict{0, kRowHasNan} : verify(plan, args, row, kernels);
            if (plan.status)
                store_integer(plan.status, args.status, row * plan.row_stride(plan.status),
                              refused || verdict.token >= 0 ? refused : kBadParam);
            failed.note(row, verdict.token);
            const int64_t accepted = verdict.token < 0 ? -1 : verdict.accepted;
            store_integer(plan.accepted, args.accepted, row * plan.row_stride(plan.accepted),
                          accepted);
            for (int64_t i = 0; i <= plan.draft_length; ++i) {
                int64_t token = i == accepted ? verdict.token : -1;
                if (i < accepted) token = draft_token(plan, args, row, i);
                store_integer(plan.tokens, args.tokens, plan.offset_of(row, i, plan.tokens), token);
            }
        });
        if (failed && !plan.status) plan.fail_row(failed.row(), failed.fault());
    };
    return {0, run};
}

} // namespace infiniop::cpu
