#include "ops/elementwise.h"

#include "cpu/layout/map.h"

namespace infiniop::cpu {

Kernel<UnaryPlan> CpuBackend::prepare(const UnaryPlan &plan) const {
    const infiniDtype_t dtype = plan.x.dtype;
    const MapFn kernel = elementwise_kernels(isa_).unary(plan.function, dtype);
    // From Exp on, the functions are polynomials, and take about twice as long as a copy.
    const double cost = plan.function >= Unary::kExp ? 2 : 1;
    const Map map(*this, {kernel, dtype, plan.coefficients, cost}, {plan.y, plan.x});
    return {0, [=](const OneInput &args, Launch) { map(args.out, args.in); }};
}

Kernel<BinaryPlan> CpuBackend::prepare(const BinaryPlan &plan) const {
    infiniDtype_t dtype = plan.c.dtype;
    if (plan.a.dtype != dtype || plan.b.dtype != dtype) {
        const DtypeSet all = {dtype, plan.a.dtype, plan.b.dtype};
        dtype = all.contains(INFINI_DTYPE_F64) ? INFINI_DTYPE_F64 : INFINI_DTYPE_F32;
    }
    const MapFn kernel = elementwise_kernels(isa_).binary(plan.function, dtype);
    const double cost = plan.function >= Binary::kSiluBack ? 2 : 1;
    const Map map(*this, {kernel, dtype, {}, cost}, {plan.c, plan.a, plan.b});
    return {0, [=](const TwoInputs &args, Launch) { map(args.out, args.a, args.b); }};
}

} // namespace infiniop::cpu
