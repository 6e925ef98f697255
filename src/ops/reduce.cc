#include "ops/reduce.h"

#include "ops/entry_points.h"

namespace infiniop {

ArgmaxPlan::ArgmaxPlan(Desc y_desc, Desc x_desc) : y(output("y", y_desc)), x(input("x", x_desc)) {
    x.require_dtype(kNumbers);
    x.require_rank(1, kMaxRank);
    require(x.shape[-1] > 0, kBadShape, "x has shape {}, expected a last axis that is not empty",
            x.shape);
    y.require_index_dtype(x.shape[-1]);
    y.require_shape(x.shape.without_last(), x);
}

CountEqualPlan::CountEqualPlan(Desc y_desc, Desc a_desc, Desc b_desc)
    : y(output("y", y_desc)), a(input("a", a_desc)), b(input("b", b_desc)) {
    a.require_dtype(kNumbers | DtypeSet{INFINI_DTYPE_BOOL});
    b.require_like(a);
    y.require_dtype({INFINI_DTYPE_I64});
    require(y.count == 1, kBadShape, "y has shape {}, expected one element", y.shape);
}

RepeatBackPlan::RepeatBackPlan(Desc dx_desc, Desc dy_desc)
    : dx(output("dx", dx_desc)), dy(input("dy", dy_desc)) {
    dy.require_dtype(kFloats);
    dx.require_dtype_of(dy);
    dx.require_tiles(dy);
    allow_in_place(dx, dy);
}

} // namespace infiniop

using namespace infiniop;

INFINIOP_OPERATOR_1(Argmax, "argmax", ArgmaxPlan)
INFINIOP_OPERATOR_2(CountEqual, "count_equal", CountEqualPlan)
INFINIOP_OPERATOR_1(RepeatBack, "repeat_back", RepeatBackPlan)
