#include "ops/upscale.h"

#include "ops/entry_points.h"

namespace infiniop {

UpscalePlan::UpscalePlan(Desc y_desc, Desc x_desc, int mode_value)
    : y(output("y", y_desc)), x(input("x", x_desc)) {
    require(mode_value >= 0 && mode_value <= INFINIOP_UPSCALE_BILINEAR_ALIGN_CORNERS, kBadParam,
            "mode is {}, expected an infiniopUpscaleMode_t", mode_value);
    mode = infiniopUpscaleMode_t(mode_value);
    if (mode != INFINIOP_UPSCALE_NEAREST) x.require_dtype(kFloats);
    y.require_dtype_of(x);
    y.require_rank(x.rank());
    require(!x.empty(), kBadShape, "x has shape {}, expected one that is not empty", x.shape);
    for (int axis = -x.rank(); axis < 0; ++axis) {
        if (y.shape[axis] == x.shape[axis]) continue;
        require(
            mode == INFINIOP_UPSCALE_NEAREST || axis >= -2, kBadShape,
            "y has shape {}, expected only the last two axes to differ from x's {} when bilinear",
            y.shape, x.shape);
        require(std::max(y.shape[axis], x.shape[axis]) <= INFINIOP_MAX_RESIZED_LENGTH, kBadShape,
                "y has shape {} and x {}, expected at most {} on an axis that changes", y.shape,
                x.shape, INFINIOP_MAX_RESIZED_LENGTH);
    }
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateUpscaleDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                               Desc y, Desc x, infiniopUpscaleMode_t mode) {
    return create<UpscalePlan>("upscale", handle, desc, y, x, mode);
}
INFINIOP_RUN_1(Upscale, "upscale", UpscalePlan)
