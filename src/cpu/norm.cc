#include "ops/norm.h"

#include "cpu/elements.h"
#include "cpu/staging.h"

namespace infiniop::cpu {
namespace {

// Two passes over a row of `width`.
double row_bytes(const Tensor &x, int64_t width) {
    return 3.0 * width * x.element_bytes + kRowOverheadBytes;
}

} // namespace

Kernel<NormPlan> CpuBackend::prepare(const NormPlan &plan) const {
    const infiniDtype_t weight_dtype = !plan.w                        ? INFINI_DTYPE_INVALID
                                       : plan.w.dtype == plan.x.dtype ? plan.w.dtype
                                                                      : INFINI_DTYPE_F32;
    WorkspaceLayout workspace;
    const Staged y(*this, workspace, plan.y, Staged::kDenseRows),
        x(*this, workspace, plan.x, Staged::kDenseRows);
    const Staged w(*this, workspace, plan.w, Staged::kDense, weight_dtype);
    const int64_t width = plan.x.shape[-1];
    const Loop loop(plan.x.shape.without_last(), {y.layout().row_starts(), x.layout().row_starts()},
                    Loop::kRowMajor);
    const Traversal rows(*this, loop, row_bytes(plan.x, width));
    const NormFn normalise = norm_kernels(isa_).forward(plan.kind, plan.x.dtype, weight_dtype);
    const bool large = outgrows_cache(plan.y);

    return {workspace.size(), [=, eps = plan.eps](const TwoInputs &args, Launch launch) {
                const void *weight = w.read(args.b, launch);
                const Pointers base = pointers(y.target(args.out, launch), x.read(args.a, launch));
                rows.for_each_item(base, [&](const Pointers &at) {
                    normalise(at[0], at[1], weight, width, eps, large && at[0] != at[1]);
                });
                y.flush(args.out, launch);
            }};
}

// In a dense tensor each group is one run.
Kernel<GroupNormPlan> CpuBackend::prepare(const GroupNormPlan &plan) const {
    WorkspaceLayout workspace;
    const Staged y(*this, workspace, plan.y, Staged::kDense),
        x(*this, workspace, plan.x, Staged::kDense);
    const int64_t area = plan.x.length(-2) * plan.x.length(-1);
    const int64_t sample = plan.x.length(-3) * area, group = plan.group_channels * area;
    const int64_t groups = group ? divide_up(sample, group) : 0,
                  tasks = group ? plan.x.count / sample * groups : 0;
    const Team team = team_for(tasks, tasks * row_bytes(plan.x, group));
    const NormFn normalise =
        norm_kernels(isa_).forward(NormKind::kStandard, plan.x.dtype, INFINI_DTYPE_INVALID);
    const bool large = outgrows_cache(plan.y);

    return {workspace.size(), [=, &plan](const OneInput &args, Launch launch) {
                void *out = y.target(args.out, launch);
                const void *in = x.read(args.in, launch);
                team.for_ranges(tasks, [&](int64_t begin, int64_t end, int) {
                    for (int64_t task = begin; task < end; ++task) {
                        const int64_t within = task % groups * group,
                                      first = task / groups * sample + within;
                        normalise(element_at(plan.y, out, first), element_at(plan.x, in, first),
                                  nullptr, std::min(group, sample - within), plan.eps,
                                  large && out != in);
                    }
                });
                y.flush(args.out, launch);
            }};
}

Kernel<RmsNormBackPlan> CpuBackend::prepare(const RmsNormBackPlan &plan) const {
    WorkspaceLayout workspace;
    const Staged dx(*this, workspace, plan.dx, Staged::kDenseRows),
        dy(*this, workspace, plan.dy, Staged::kDenseRows),
        x(*this, workspace, plan.x, Staged::kDenseRows);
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
