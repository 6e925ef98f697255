#include "ops/elementwise.h"

#include "cpu/layout/map.h"

namespace infiniop::cpu {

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
    const auto kernel_for = elementwise_kernels(isa_).binary;
    infiniDtype_t dtype = plan.c.dtype;
    if (plan.a.dtype != dtype || plan.b.dtype != dtype || !kernel_for(plan.function, dtype)) {
        const DtypeSet all = {dtype, plan.a.dtype, plan.b.dtype};
        dtype = all.contains(INFINI_DTYPE_F64) ? INFINI_DTYPE_F64 : INFINI_DTYPE_F32;
    }
    const Map map(*this, {kernel_for(plan.function, dtype), dtype, {}, cost_of(plan.function)},
                  {plan.c, plan.a, plan.b});
    return {0, [=](const TwoInputs &args, Launch) { map(args.out, args.a, args.b); }};
}

} // namespace infiniop::cpu
