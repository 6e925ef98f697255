#include "ops/softmax.h"

#include "ops/entry_points.h"

namespace infiniop {

SoftmaxPlan::SoftmaxPlan(Desc y_desc, Desc x_desc, int given_axis, SoftmaxKind which)
    : y(output("y", y_desc)), x(input("x", x_desc)), kind(which) {
    x.require_dtype(kFloats);
    x.require_rank(kind == SoftmaxKind::kCausal ? 2 : 1, kMaxRank);
    axis = x.checked_axis(given_axis);
    const bool converts = kind == SoftmaxKind::kLog && kNarrowFloats.contains(x.dtype);
    if (converts)
        y.require_dtype(kNarrowFloats);
    else
        y.require_dtype_of(x);
    y.require_shape_of(x);
    require(kind != SoftmaxKind::kCausal || x.shape[-1] >= x.shape[-2], kBadShape,
            "x has shape {}, expected at least as many columns as rows", x.shape);
    allow_in_place(y, x);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateSoftmaxDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                               Desc y, Desc x, int axis) {
    return create<SoftmaxPlan>("softmax", handle, desc, y, x, axis, SoftmaxKind::kPlain);
}
INFINIOP_RUN_1(Softmax, "softmax", SoftmaxPlan)

infiniStatus_t infiniopCreateLogSoftmaxDescriptor(infiniopHandle_t handle,
                                                  InfiniopDescriptor **desc, Desc y, Desc x,
                                                  int axis) {
    return create<SoftmaxPlan>("log_softmax", handle, desc, y, x, axis, SoftmaxKind::kLog);
}
INFINIOP_RUN_1(LogSoftmax, "log_softmax", SoftmaxPlan)

INFINIOP_OPERATOR_1(CausalSoftmax, "causal_softmax", SoftmaxPlan, -1, SoftmaxKind::kCausal)
