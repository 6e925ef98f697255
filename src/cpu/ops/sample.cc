#include "ops/sample.h"

#include "cpu/backend.h"
#include "cpu/layout/elements.h"
#include "cpu/ops/first_fault.h"
#include "cpu/ops/sampling_kernels.h"
#include "ops/randomness.h"

#include <cmath>

namespace infiniop::cpu {
namespace {

DrawRule rule_of(const SampleParams &params) {
    const float uniform = params.random_source == INFINIOP_RANDOM_GIVEN
                              ? params.uniform
                              : uniform_at(seed_from(params.random_source, params.seed),
                                           params.step, Purpose::kSample);
    const bool greedy = params.temperature == 0 || params.top_p == 0 || params.top_k == 1;
    if (greedy) return {0, 1, 1, 1};
    const int top_k = params.top_k > 0 ? params.top_k : INT32_MAX;
    return {uniform, params.temperature, params.top_p,
            top_k,   params.min_p,       kStepOrders[params.order]};
}

// One row's share of a call.
class RowTask {
public:
    RowTask(const SamplePlan &plan, const SamplePlan::Args &args, int64_t row)
        : plan_(plan), args_(args), row_(row) {}

    // A token or a RowFault. `candidates` has room for the plan's top tokens.
    int32_t run(const SamplingKernels &kernels, std::byte *scratch, Candidate *candidates) const {
        const SampleParams params = args_.params[row_];
        float *probs = plan_.probs ? &at<float>(plan_.probs, args_.probs) : nullptr;
        const bool wants_logprobs = plan_.logprobs || plan_.top_count > 0;
        Report report = {INFINIOP_LOGPROBS_NONE, 0, candidates, probs, NAN};

        infiniStatus_t status = plan_.row_status(params);
        int32_t token = kRowHasNoCandidate;
        int size = 0;
        if (status == INFINI_STATUS_SUCCESS) {
            size = int(params.vocab_size ? params.vocab_size : plan_.vocabulary);
            if (wants_logprobs && params.logprobs != INFINIOP_LOGPROBS_NONE) {
                report.logprobs = infiniopLogprobs_t(params.logprobs);
                report.top_count = int(std::min<int64_t>(plan_.top_count, params.top_logprobs));
            }
            const void *logits =
                element_at(plan_.logits, args_.logits, row_ * plan_.row_stride(plan_.logits));
            token = kernels.sample({logits, plan_.logits.dtype, size}, params, rule_of(params),
                                   report, scratch);
            if (token < 0) {
                status = kBadParam;
                report.top_count = 0;
                size = 0;
            }
        }

        store_integer(plan_.tokens, args_.tokens, row_ * plan_.row_stride(plan_.tokens),
                      std::max(token, -1));
        if (plan_.status) at<int32_t>(plan_.status, args_.status) = status;
        if (plan_.logprobs) at<float>(plan_.logprobs, args_.logprobs) = report.logprob;
        if (probs) std::fill(probs + size, probs + plan_.vocabulary, 0.0f);
        store_top(candidates, report.top_count);
        return token;
    }

private:
    template <class T>
    T &at(const Operand &operand, void *data, int64_t column = 0) const {
        return static_cast<T *>(data)[offset_of(operand, column)];
    }
    int64_t offset_of(const Operand &operand, int64_t column) const {
        return row_ * plan_.row_stride(operand) + (column ? column * operand.strides[-1] : 0);
    }

    void store_top(Candidate *top, int found) const {
        std::sort(top, top + found, [](const Candidate &a, const Candidate &b) {
            return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
        });
        for (int64_t i = 0; i < plan_.top_count; ++i) {
            store_integer(plan_.top_tokens, args_.top_tokens, offset_of(plan_.top_tokens, i),
                          i < found ? top[i].token : -1);
            at<float>(plan_.top_logprobs, args_.top_logprobs, i) =
                i < found ? top[i].logprob : -INFINITY;
        }
    }

    const SamplePlan &plan_;
    const SamplePlan::Args &args_;
    int64_t row_;
};

} // namespace

Kernel<SamplePlan> CpuBackend::prepare(const SamplePlan &plan) const {
    const SamplingKernels &kernels = sampling_kernels(isa_);
    const size_t scratch_bytes = kernels.scratch_bytes(plan.logits.dtype, plan.vocabulary, true);
    const size_t member_bytes =
        scratch_bytes + aligned(std::min(plan.top_count, plan.vocabulary) * sizeof(Candidate));
    const Team team = team_for_sampling(plan.rows, plan.vocabulary);

    const auto run = [=, &plan, &kernels](const SamplePlan::Args &args, Launch launch) {
        FirstFault failed;
        team.for_each(plan.rows, [&](int64_t row, int member) {
            std::byte *scratch = launch.workspace + member * member_bytes;
            auto *candidates = reinterpret_cast<Candidate *>(scratch + scratch_bytes);
            failed.note(row, RowTask(plan, args, row).run(kernels, scratch, candidates));
        });
        if (failed && !plan.status) plan.fail_row(failed.row(), failed.fault());
    };
    return {team.size() * member_bytes, run};
}

} // namespace infiniop::cpu
