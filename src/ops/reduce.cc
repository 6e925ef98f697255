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

TopKPlan::TopKPlan(Desc values_desc, Desc indices_desc, Desc x_desc, size_t count, size_t along)
    : values(output("values", values_desc)), indices(output("indices", indices_desc)),
      x(input("x", x_desc)), k(count), axis(along) {
    x.require_dtype(kNarrowFloats);
    values.require_dtype_of(x);
    require(axis < size_t(x.rank()), kBadParam,
            "axis is {}, expected one in [0, {}) since x has shape {}", axis, x.rank(), x.shape);
    Dims shape = x.shape;
    int64_t &length = shape[int(axis)];
    require(length <= INFINIOP_MAX_TOPK_LENGTH, kBadShape,
            "x has shape {}, expected at most {} along axis {}", x.shape, INFINIOP_MAX_TOPK_LENGTH,
            axis);
    indices.require_index_dtype(length);
    length = int64_t(std::min(k, size_t(length)));
    values.require_shape(shape, x);
    indices.require_shape_of(values);
}

void TopKPlan::check(const Args &args, const CallMemory &) const {
    require(args.k == k, kBadParam, "k is {}, expected {} as when desc was created", args.k, k);
    require(args.axis == axis, kBadParam, "axis is {}, expected {} as when desc was created",
            args.axis, axis);
}

} // namespace infiniop

using namespace infiniop;

INFINIOP_OPERATOR_1(Argmax, "argmax", ArgmaxPlan)
INFINIOP_OPERATOR_2(CountEqual, "count_equal", CountEqualPlan)
INFINIOP_OPERATOR_1(RepeatBack, "repeat_back", RepeatBackPlan)

infiniStatus_t infiniopCreateTopKDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                            Desc values, Desc indices, Desc x, size_t k,
                                            size_t axis, bool, bool) {
    return create<TopKPlan>("topk", handle, desc, values, indices, x, k, axis);
}
infiniStatus_t infiniopTopK(InfiniopDescriptor *desc, void *workspace, size_t size, void *values,
                            void *indices, const void *x, size_t k, size_t axis, bool largest,
                            bool sorted, void *stream) {
    return run<TopKPlan>("topk", desc, workspace, size, stream, values, indices, x, k, axis,
                         largest, sorted);
}
