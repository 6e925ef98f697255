#include "ops/norm.h"

#include "ops/entry_points.h"

#include <cmath>

namespace infiniop {
namespace {

// What every norm asks of its input, its output and its eps, which it returns.
float check_norm(const Operand &out, const Operand &x, float eps) {
    x.require_dtype(kFloats);
    x.require_rank(1, kMaxRank);
    out.require_like(x);
    require(eps >= 0 && std::isfinite(eps), kBadParam,
            "eps is {}, expected a finite value of 0 or more", eps);
    return eps;
}

constexpr Desc kNoWeight = nullptr;
constexpr const void *kNoWeightData = nullptr;

} // namespace

NormPlan::NormPlan(Desc y_desc, Desc x_desc, Desc w_desc, float epsilon, NormKind which)
    : y(output("y", y_desc)), x(input("x", x_desc)), w(input("w", w_desc, kOptional)),
      eps(check_norm(y, x, epsilon)), kind(which) {
    allow_in_place(y, x);
    if (!w) return;
    kNarrowFloats.contains(x.dtype) ? w.require_dtype(kNarrowFloats) : w.require_dtype_of(x);
    w.require_shape({x.shape[-1]}, x);
}

GroupNormPlan::GroupNormPlan(Desc y_desc, Desc x_desc, int groups, float epsilon)
    : y(output("y", y_desc)), x(input("x", x_desc)), eps(check_norm(y, x, epsilon)) {
    require(groups >= 1, kBadParam, "groups is {}, expected 1 or more", groups);
    group_channels = (x.length(-3) + groups - 1) / groups;
    allow_in_place(y, x);
}

RmsNormBackPlan::RmsNormBackPlan(Desc dx_desc, Desc dy_desc, Desc x_desc, float epsilon)
    : dx(output("dx", dx_desc)), dy(input("dy", dy_desc)), x(input("x", x_desc)),
      eps(check_norm(dy, x, epsilon)) {
    dx.require_like(x);
    allow_in_place(dx, dy);
    allow_in_place(dx, x);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateNormDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                            Desc y, Desc x, float eps) {
    return create<NormPlan>("norm", handle, desc, y, x, kNoWeight, eps, NormKind::kStandard);
}
infiniStatus_t infiniopNorm(InfiniopDescriptor *desc, void *workspace, size_t size, void *y,
                            const void *x, void *stream) {
    return run<NormPlan>("norm", desc, workspace, size, stream, y, x, kNoWeightData);
}

infiniStatus_t infiniopCreateL2NormDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                              Desc y, Desc x, float eps) {
    return create<NormPlan>("l2_norm", handle, desc, y, x, kNoWeight, eps, NormKind::kL2);
}
infiniStatus_t infiniopL2Norm(InfiniopDescriptor *desc, void *workspace, size_t size, void *y,
                              const void *x, void *stream) {
    return run<NormPlan>("l2_norm", desc, workspace, size, stream, y, x, kNoWeightData);
}

infiniStatus_t infiniopCreateRMSNormDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                               Desc y, Desc x, Desc w, float eps) {
    return create<NormPlan>("rms_norm", handle, desc, y, x, w, eps, NormKind::kRms);
}
INFINIOP_RUN_2(RMSNorm, "rms_norm", NormPlan)

infiniStatus_t infiniopCreateGroupNormDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                 Desc y, Desc x, int groups, float eps) {
    return create<GroupNormPlan>("group_norm", handle, desc, y, x, groups, eps);
}
INFINIOP_RUN_1(GroupNorm, "group_norm", GroupNormPlan)

infiniStatus_t infiniopCreateRMSNormBackDescriptor(infiniopHandle_t handle,
                                                   InfiniopDescriptor **desc, Desc dx, Desc dy,
                                                   Desc x, float eps) {
    return create<RmsNormBackPlan>("rms_norm_back", handle, desc, dx, dy, x, eps);
}
INFINIOP_RUN_2(RMSNormBack, "rms_norm_back", RmsNormBackPlan)
