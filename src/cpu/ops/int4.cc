#include "ops/int4.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/int4_kernels.h"

namespace infiniop::cpu {

Kernel<Int4Plan> CpuBackend::prepare(const Int4Plan &plan) const {
    WorkspaceLayout workspace;
    const StagedOutput out(*this, workspace, plan.out, Staged::kDenseRows);
    const StagedInput qweight(*this, workspace, plan.qweight, Staged::kDenseRows),
        scales(*this, workspace, plan.scales, Staged::kDenseRows),
        zeros(*this, workspace, plan.zeros, Staged::kDenseRows);
    const int64_t rows = plan.out.shape[0], columns = plan.out.shape[1], groups = plan.groups();
    const bool gptq = bool(plan.g_idx), non_temporal = outgrows_cache(plan.out);
    const ExpandFn expand = int4_kernels(isa_).expand(plan.out.dtype, gptq);
    const Team team = team_for(rows, rows * (8.0 * columns + kRowOverheadBytes));

    const auto run = [=, &plan](const Int4Plan::Args &args, Launch launch) {
        const auto group_of = [&](int64_t row) {
            if (!gptq) return row / (rows / groups);
            const int64_t given = load_integer(plan.g_idx, args.g_idx, row * plan.g_idx.strides[0]);
            return (given % groups + groups) % groups;
        };
        void *target = out.target(args.out, launch);
        const void *all_words = qweight.read(args.qweight, launch),
                   *all_zeros = zeros.read(args.zeros, launch),
                   *all_scales = scales.read(args.scales, launch);
        team.for_ranges(rows, [&](int64_t begin, int64_t end, int) {
            for (int64_t row = begin; row < end; ++row) {
                const int64_t group = group_of(row), word = gptq ? row / Int4Plan::kNibbles : row;
                expand(row_at(out.layout(), target, row),
                       {static_cast<const uint32_t *>(row_at(qweight.layout(), all_words, word)),
                        static_cast<const uint32_t *>(row_at(zeros.layout(), all_zeros, group)),
                        row_at(scales.layout(), all_scales, group), int(row % Int4Plan::kNibbles)},
                       columns, non_temporal);
            }
        });
        out.flush(args.out, launch);
    };
    return {workspace.size(), run};
}

} // namespace infiniop::cpu
