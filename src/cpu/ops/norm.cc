#include "ops/norm.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/elementwise_kernels.h"
#include "cpu/ops/norm_kernels.h"

namespace infiniop::cpu {
namespace {

// Two passes over a row of `width`.
double row_bytes(const Tensor &x, int64_t width) {
    return 3.0 * width * x.element_bytes + kRowOverheadBytes;
}

// The type that a kernel takes the weight in.
infiniDtype_t weight_type(const Operand &w, const Tensor &x) {
    if (!w) return INFINI_DTYPE_INVALID;
    return w.dtype == x.dtype ? w.dtype : INFINI_DTYPE_F32;
}

} // namespace

Kernel<NormPlan> CpuBackend::prepare(const NormPlan &plan) const {
    const infiniDtype_t weight_dtype = weight_type(plan.w, plan.x);
    WorkspaceLayout workspace;
    const StagedOutput y(*this, workspace, plan.y, Staged::kDenseRows);
    const StagedInput x(*this, workspace, plan.x, Staged::kDenseRows);
    const StagedInput w(*this, workspace, plan.w, Staged::kDense, weight_dtype);
    const int64_t width = plan.x.shape[-1];
    const Loop loop(plan.x.shape.without_last(), {y.layout().row_starts(), x.layout().row_starts()},
                    Loop::kRowMajor);
    const Traversal rows(*this, loop, row_bytes(plan.x, width));
    const NormFn normalize = norm_kernels(isa_).forward(plan.kind, plan.x.dtype, weight_dtype);
    const bool large = outgrows_cache(plan.y);

    return {workspace.size(), [=, eps = plan.eps](const TwoInputs &args, Launch launch) {
                const void *weight = w.read(args.b, launch);
                const Pointers base = pointers(y.target(args.out, launch), x.read(args.a, launch));
                rows.for_each_item(base, [&](const Pointers &at) {
                    normalize(at[0], at[1], weight, width, eps, large && at[0] != at[1]);
                });
                y.flush(args.out, launch);
            }};
}

// A row is normalized while its sum is still in the cache.
Kernel<AddRmsNormPlan> CpuBackend::prepare(const AddRmsNormPlan &plan) const {
    WorkspaceLayout workspace;
    const StagedOutput y(*this, workspace, plan.y, Staged::kDenseRows);
    const StagedOutput residual(*this, workspace, plan.residual, Staged::kDenseRows);
    const StagedInput a(*this, workspace, plan.a, Staged::kDenseRows);
    const StagedInput b(*this, workspace, plan.b, Staged::kDenseRows);
    const StagedInput w(*this, workspace, plan.w, Staged::kDense, weight_type(plan.w, plan.a));
    const int64_t rows = plan.a.row_count(), width = plan.a.shape[-1];
    const Team team = team_for(rows, 2.0 * rows * row_bytes(plan.a, width));
    const MapFn add = elementwise_kernels(isa_).binary(Binary::kAdd, plan.a.dtype);
    const NormFn normalize =
        norm_kernels(isa_).forward(NormKind::kRms, plan.a.dtype, weight_type(plan.w, plan.a));
    const bool large = outgrows_cache(plan.y);

    return {
        workspace.size(), [=, eps = plan.eps](const AddRmsNormPlan::Args &args, Launch launch) {
            void *out = y.target(args.y, launch), *sums = residual.target(args.residual, launch);
            const void *first = a.read(args.a, launch), *second = b.read(args.b, launch),
                       *weight = w.read(args.w, launch);
            const bool non_temporal = large && out != first && out != second;
            team.for_ranges(rows, [&](int64_t begin, int64_t end, int) {
                for (int64_t row = begin; row < end; ++row) {
                    void *sum = row_at(residual.layout(), sums, row);
                    add(sum, row_at(a.layout(), first, row), row_at(b.layout(), second, row), width,
                        {}, false);
                    normalize(row_at(y.layout(), out, row), sum, weight, width, eps, non_temporal);
                }
            });
            y.flush(args.y, launch);
            residual.flush(args.residual, launch);
        }};
}

Kernel<LayerNormPlan> CpuBackend::prepare(const LayerNormPlan &plan) const {
    const infiniDtype_t real = computed_in(plan.x.dtype);
    WorkspaceLayout workspace;
    const StagedOutput y(*this, workspace, plan.y, Staged::kDenseRows);
    const StagedOutput xhat(*this, workspace, plan.xhat, Staged::kDenseRows);
    const StagedInput x(*this, workspace, plan.x, Staged::kDenseRows);
    const StagedInput w(*this, workspace, plan.w, Staged::kDense, real);
    const StagedInput bias(*this, workspace, plan.bias, Staged::kDense, real);
    const int64_t rows = plan.x.row_count(), width = plan.x.shape[-1];
    const Team team = team_for(rows, rows * row_bytes(plan.x, width));
    const LayerNormFn normalize = norm_kernels(isa_).layer(plan.x.dtype);
    const bool large = outgrows_cache(plan.y);

    return {workspace.size(), [=, &plan](const LayerNormPlan::Args &args, Launch launch) {
                // The pointer of an absent tensor may be anything.
                const LayerNormRow base = {y.target(args.y, launch),
                                           plan.xhat ? xhat.target(args.xhat, launch) : nullptr,
                                           nullptr,
                                           x.read(args.x, launch),
                                           plan.w ? w.read(args.w, launch) : nullptr,
                                           plan.bias ? bias.read(args.bias, launch) : nullptr};
                team.for_ranges(rows, [&](int64_t begin, int64_t end, int) {
                    for (int64_t row = begin; row < end; ++row) {
                        void *deviation = plan.deviation
                                              ? element_at(plan.deviation, args.deviation,
                                                           plan.deviation.offset_of(row))
                                              : nullptr;
                        normalize({row_at(y.layout(), base.y, row),
                                   row_at(xhat.layout(), base.xhat, row), deviation,
                                   row_at(x.layout(), base.x, row), base.w, base.bias},
                                  width, plan.eps, large && base.y != base.x);
                    }
                });
                y.flush(args.y, launch);
                xhat.flush(args.xhat, launch);
            }};
}

// In a dense tensor each group is one run.
Kernel<GroupNormPlan> CpuBackend::prepare(const GroupNormPlan &plan) const {
    WorkspaceLayout workspace;
    const StagedOutput y(*this, workspace, plan.y, Staged::kDense);
    const StagedInput x(*this, workspace, plan.x, Staged::kDense);
    const int64_t area = plan.x.length(-2) * plan.x.length(-1);
    const int64_t sample = plan.x.length(-3) * area, group = plan.group_channels * area;
    const int64_t groups = group ? divide_up(sample, group) : 0,
                  tasks = group ? plan.x.count / sample * groups : 0;
    const Team team = team_for(tasks, tasks * row_bytes(plan.x, group));
    const NormFn normalize =
        norm_kernels(isa_).forward(NormKind::kStandard, plan.x.dtype, INFINI_DTYPE_INVALID);
    const bool large = outgrows_cache(plan.y);

    return {workspace.size(), [=, &plan](const OneInput &args, Launch launch) {
                void *out = y.target(args.out, launch);
                const void *in = x.read(args.in, launch);
                team.for_ranges(tasks, [&](int64_t begin, int64_t end, int) {
                    for (int64_t task = begin; task < end; ++task) {
                        const int64_t within = task % groups * group,
                                      first = task / groups * sample + within;
                        normalize(element_at(plan.y, out, first), element_at(plan.x, in, first),
                                  nullptr, std::min(group, sample - within), plan.eps,
                                  large && out != in);
                    }
                });
                y.flush(args.out, launch);
            }};
}

Kernel<RmsNormBackPlan> CpuBackend::prepare(const RmsNormBackPlan &plan) const {
    WorkspaceLayout workspace;
    const StagedOutput dx(*this, workspace, plan.dx, Staged::kDenseRows);
    const StagedInput dy(*this, workspace, plan.dy, Staged::kDenseRows);
    const StagedInput x(*this, workspace, plan.x, Staged::kDenseRows);
    const int64_t width = plan.x.shape[-1];
    const Loop loop(plan.x.shape.without_last(),
                    {dx.layout().row_starts(), x.layout().row_starts(), dy.layout().row_starts()},
                    Loop::kRowMajor);
    const Traversal rows(*this, loop, 2 * row_bytes(plan.x, width));
    const NormFn gradient = norm_kernels(isa_).rms_back(plan.x.dtype);
    const bool large = outgrows_cache(plan.dx);

    return {workspace.size(), [=, eps = plan.eps](const TwoInputs &args, Launch launch) {
                const Pointers base = pointers(dx.target(args.out, launch), x.read(args.b, launch),
                                               dy.read(args.a, launch));
                rows.for_each_item(base, [&](const Pointers &at) {
                    gradient(at[0], at[1], at[2], width, eps,
                             large && at[0] != at[1] && at[0] != at[2]);
                });
                dx.flush(args.out, launch);
            }};
}

} // namespace infiniop::cpu
