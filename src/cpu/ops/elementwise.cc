#include "ops/elementwise.h"

#include "cpu/layout/map.h"

namespace infiniop::cpu {
namespace {

Map binary_map(const CpuBackend &backend, Binary function, const Tensor &c, const Tensor &a,
               const Tensor &b) {
    const auto kernel_for = elementwise_kernels(backend.isa()).binary;
    infiniDtype_t dtype = c.dtype;
    if (a.dtype != dtype || b.dtype != dtype || !kernel_for(function, dtype)) {
        const DtypeSet all = {dtype, a.dtype, b.dtype};
        dtype = all.contains(INFINI_DTYPE_F64) ? INFINI_DTYPE_F64 : INFINI_DTYPE_F32;
    }
    return {backend, {kernel_for(function, dtype), dtype, {}, cost_of(function)}, {c, a, b}};
}

} // namespace

Kernel<UnaryPlan> CpuBackend::prepare(const UnaryPlan &plan) const {
    const auto kernel_for = elementwise_kernels(isa_).unary;
    infiniDtype_t dtype = plan.x.dtype;
    if (!kernel_for(plan.function, dtype)) dtype = INFINI_DTYPE_F32;
    const Map map(
        *this, {kernel_for(plan.function, dtype), dtype, plan.coefficients, cost_of(plan.function)},
        {plan.y, plan.x});
    return {0, [=](const OneInput &args, Launch) { map(args.out, args.in); }};
}

Kernel<BinaryPlan> CpuBackend::prepare(const BinaryPlan &plan) const {
    const Map map = binary_map(*this, plan.function, plan.c, plan.a, plan.b);
    return {0, [=](const TwoInputs &args, Launch) { map(args.out, args.a, args.b); }};
}

Kernel<SiluAndMulPlan> CpuBackend::prepare(const SiluAndMulPlan &plan) const {
    const Tensor half = plan.x.resized(plan.y.shape);
    const Map map = binary_map(*this, Binary::kSwiGlu, plan.y, half, half);
    const int64_t up_at = half.shape[-1] * plan.x.step(-1);
    return {0, [=](const OneInput &args, Launch) {
                map(args.out, pointers(args.in)[0] + up_at, args.in);
            }};
}

} // namespace infiniop::cpu
