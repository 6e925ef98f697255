#include "ops/linspace.h"

#include "ops/entry_points.h"

#include <cfloat>
#include <cmath>

namespace infiniop {
namespace {

double largest_finite(infiniDtype_t dtype) {
    switch (dtype) {
    case INFINI_DTYPE_F16: return 0x1.ffcp15;
    case INFINI_DTYPE_BF16: return 0x1.fep127;
    case INFINI_DTYPE_F32: return FLT_MAX;
    case INFINI_DTYPE_F64: return DBL_MAX;
    default: fail(INFINI_STATUS_INTERNAL_ERROR, "the range of {} is not known", dtype);
    }
}

} // namespace

LinspacePlan::LinspacePlan(Desc y_desc, Desc start_desc, Desc end_desc)
    : y(output("y", y_desc)), start(input("start", start_desc)), end(input("end", end_desc)) {
    y.require_dtype(kNumbers);
    y.require_rank(1);
    for (const Operand *point : {&start, &end}) {
        point->require_dtype(kNumbers);
        require(point->count == 1, kBadShape, "{} has shape {}, expected one element", point->name,
                point->shape);
    }
}

long double LinspacePlan::checked_end_point(const Operand &point, long double value) const {
    const bool whole = kIntegers.contains(y.dtype);
    const long double taken = whole ? std::trunc(value) : value;
    // As a double, an integer type's largest value may round up, so that end is compared exactly.
    const bool held =
        whole ? taken <= max_integer(y.dtype) && (taken >= 0 || holds(y.dtype, double(taken)))
              : !std::isfinite(value) || std::abs(value) <= largest_finite(y.dtype);
    require(held, kBadParam, "{} is {}, expected a value that {} holds", point.name, double(value),
            y.dtype);
    return taken;
}

} // namespace infiniop

INFINIOP_OPERATOR_2(Linspace, "linspace", infiniop::LinspacePlan)
