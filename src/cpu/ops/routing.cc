#include "ops/routing.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/attention_kernels.h"
#include "cpu/ops/elementwise_kernels.h"
#include "cpu/ops/selector.h"

#include <numeric>

namespace infiniop::cpu {
namespace {

StridedPointer dense(const float *values) { return {pointers(values)[0], sizeof(float)}; }

// Hands each row of x to a router as F32, in a thread's own memory.
class RowsOfLogits {
public:
    struct Row {
        float *logits;
        SortKey *best; // with room for all the experts
        float *values;
        int32_t *indices;
    };

    RowsOfLogits(const CpuBackend &backend, WorkspaceLayout &workspace, const Routing &plan)
        : x_(plan.x), widen_(backend.isa(), INFINI_DTYPE_F32, plan.x.dtype),
          team_(backend.team_for(plan.tokens(), plan.tokens() * (64.0 * plan.experts() + 8192))) {
        WorkspaceLayout own;
        own.reserve(plan.experts(), sizeof(float));
        best_at_ = own.reserve(plan.experts(), sizeof(SortKey));
        own_bytes_ = own.size();
        own_at_ = workspace.reserve(team_.size(), own_bytes_);
    }

    template <class Args, class Route>
    void operator()(const Args &args, Launch launch, const Route &route) const {
        team_.for_ranges(x_.shape[0], [&](int64_t begin, int64_t end, int member) {
            std::byte *own = launch.workspace + own_at_ + member * own_bytes_;
            for (int64_t token = begin; token < end; ++token) {
                widen_({own, sizeof(float)}, {pointers(args.x)[0] + token * x_.step(0), x_.step(1)},
                       x_.shape[1]);
                route(Row{reinterpret_cast<float *>(own),
                          reinterpret_cast<SortKey *>(own + best_at_),
                          static_cast<float *>(args.values) + token * args.topk,
                          static_cast<int32_t *>(args.indices) + token * args.topk});
            }
        });
    }

private:
    const Tensor &x_;
    Transfer widen_;
    Team team_;
    size_t own_at_, own_bytes_, best_at_;
};

// Writes the chosen experts, and their entries of `scores`.
void gather(const RowsOfLogits::Row &row, int64_t topk, const float *scores) {
    for (int64_t i = 0; i < topk; ++i) {
        row.indices[i] = int32_t(index_in(row.best[i]));
        row.values[i] = scores[index_in(row.best[i])];
    }
}

} // namespace

// The logits choose, since their softmax may round unequal ones alike.
Kernel<TopKSoftmaxPlan> CpuBackend::prepare(const TopKSoftmaxPlan &plan) const {
    WorkspaceLayout workspace;
    const RowsOfLogits for_rows(*this, workspace, plan);
    const int64_t experts = plan.experts();
    const Selector select(isa_, INFINI_DTYPE_F32, experts);
    const SoftmaxFn softmax = softmax_kernels(isa_).softmax(INFINI_DTYPE_F32);
    return {workspace.size(), [=](const TopKSoftmaxPlan::Args &args, Launch launch) {
                for_rows(args, launch, [&](const RowsOfLogits::Row &row) {
                    select(row.best, args.topk, dense(row.logits));
                    if (!args.norm) softmax(row.logits, row.logits, experts);
                    gather(row, args.topk, row.logits);
                    if (args.norm) softmax(row.values, row.values, args.topk);
                });
            }};
}

Kernel<TopKRouterPlan> CpuBackend::prepare(const TopKRouterPlan &plan) const {
    constexpr int kExperts = TopKRouterPlan::kExperts, kGroups = TopKRouterPlan::kGroups,
                  kMembers = kExperts / kGroups;
    WorkspaceLayout workspace;
    const RowsOfLogits for_rows(*this, workspace, plan);
    const StagedInput staged_bias(*this, workspace, plan.bias, Staged::kDense);
    const Selector of_members(isa_, INFINI_DTYPE_F32, kMembers),
        of_groups(isa_, INFINI_DTYPE_F32, kGroups), of_experts(isa_, INFINI_DTYPE_F32, kExperts);
    const MapFn sigmoid = elementwise_kernels(isa_).unary(Unary::kSigmoid, INFINI_DTYPE_F32),
                add = elementwise_kernels(isa_).binary(Binary::kAdd, INFINI_DTYPE_F32);

    const auto run = [=](const TopKRouterPlan::Args &args, Launch launch) {
        const void *bias = staged_bias.read(args.bias, launch);
        for_rows(args, launch, [&](const RowsOfLogits::Row &row) {
            float *scores = row.logits, biased[kExperts], group_scores[kGroups];
            sigmoid(scores, scores, nullptr, kExperts, {}, false);
            add(biased, scores, bias, kExperts, {}, false);
            for (int group = 0; group < kGroups; ++group) {
                const float *members = biased + group * kMembers;
                of_members(row.best, 2, dense(members));
                group_scores[group] =
                    members[index_in(row.best[0])] + members[index_in(row.best[1])];
            }
            of_groups(row.best, kGroups, dense(group_scores));
            for (int place = TopKRouterPlan::kKeptGroups; place < kGroups; ++place)
                std::fill_n(biased + index_in(row.best[place]) * kMembers, kMembers, 0.0f);
            of_experts(row.best, args.topk, dense(biased));
            gather(row, args.topk, scores);
            const double scale =
                args.factor / std::accumulate(row.values, row.values + args.topk, 1e-9);
            for (size_t i = 0; i < args.topk; ++i)
                row.values[i] = float(row.values[i] * scale);
        });
    };
    return {workspace.size(), run};
}

} // namespace infiniop::cpu
