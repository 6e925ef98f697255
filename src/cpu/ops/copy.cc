#include "ops/copy.h"

#include "core/overlap.h"
#include "cpu/layout/elements.h"
#include "cpu/layout/map.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/quantized.h"

namespace infiniop::cpu {

Kernel<CopyPlan> CpuBackend::prepare(const CopyPlan &plan) const {
    if (plan.dst.packed() || plan.src.packed()) return prepare_packing(*this, plan);
    if (plan.dst.quantized() != plan.src.quantized()) return prepare_quantized(*this, plan);
    // Two shapes may have no loop in common, but a dense tensor has one with any.
    const Tensor to = plan.dst.storage(), from = plan.src.storage();
    WorkspaceLayout workspace;
    std::optional<StagedInput> src;
    if (!Loop::reshaping(to, from)) src.emplace(*this, workspace, from, Staged::kDense);
    const Copy copy(*this, to, from, *Loop::reshaping(to, src ? src->layout() : from));
    return {workspace.size(), [=](const OneInput &args, Launch launch) {
                copy(args.out, src ? src->read(args.in, launch) : args.in);
            }};
}

Kernel<RepeatPlan> CpuBackend::prepare(const RepeatPlan &plan) const {
    const Copy copy(*this, plan.y, plan.x);
    return {0, [=](const OneInput &args, Launch) { copy(args.out, args.in); }};
}

Kernel<ConcatPlan> CpuBackend::prepare(const ConcatPlan &plan) const {
    const Copy first(*this, plan.y.resized(plan.a.shape), plan.a);
    const Copy second(*this, plan.y.resized(plan.b.shape), plan.b);
    const int64_t offset = plan.a.shape[plan.axis] * plan.y.strides[plan.axis];
    return {0, [=, &plan](const TwoInputs &args, Launch) {
                first(args.out, args.a);
                second(element_at(plan.y, args.out, offset), args.b);
            }};
}

Kernel<AccPlan> CpuBackend::prepare(const AccPlan &plan) const {
    WorkspaceLayout workspace;
    const StagedOutput y(*this, workspace, plan.y, Staged::kDense);
    const Copy copy(*this, y.layout(), plan.a);

    // A window that overlaps itself gets its sums from a copy, one after another.
    const bool overlapping = overlaps_itself(plan.window);
    const Tensor sums = overlapping ? Tensor(plan.b.shape, plan.b.dtype) : plan.window;
    const size_t sums_at = workspace.reserve(overlapping ? sums.bytes.end : 0);
    const MapFn kernel = elementwise_kernels(isa_).binary(Binary::kAdd, plan.y.dtype);
    const Map add(*this, {kernel, plan.y.dtype}, {sums, plan.window, plan.b});
    const Copy scatter(CpuBackend(isa_, {1}), plan.window, sums,
                       Loop(sums.shape, {plan.window, sums}, Loop::kRowMajor));

    return {workspace.size(), [=, &plan](const TwoInputs &args, Launch launch) {
                void *out = y.target(args.out, launch);
                if (out != args.a) copy(out, args.a);
                void *window = element_at(plan.y, out, plan.offset);
                add(overlapping ? launch.workspace + sums_at : window, window, args.b);
                if (overlapping) scatter(window, launch.workspace + sums_at);
                y.flush(args.out, launch);
            }};
}

} // namespace infiniop::cpu
