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

// A weight or a bias.
void check_coefficients(const Operand &w, const Operand &x) {
    if (!w) return;
    w.require_dtype_for(x, kNarrowFloats, kNarrowFloats);
    w.require_shape({x.shape[-1]}, x);
}

constexpr Desc kNoWeight = nullptr;
constexpr const void *kNoWeightData = nullptr;

} // namespace

NormPlan::NormPlan(Desc y_desc, Desc x_desc, Desc w_desc, float epsilon, NormKind which)
    : y(output("y", y_desc)), x(input("x", x_desc)), w(input("w", w_desc, kOptional)),
      eps(check_norm(y, x, epsilon)), kind(which) {
    check_coefficients(w, x);
    allow_in_place(y, x);
}

AddRmsNormPlan::AddRmsNormPlan(Desc y_desc, Desc residual_desc, Desc a_desc, Desc b_desc,
                               Desc w_desc, float epsilon)
    : y(output("y", y_desc)), residual(output("residual_out", residual_desc)),
      a(input("a", a_desc)), b(input("b", b_desc)), w(input("w", w_desc, kOptional)),
      eps(check_norm(y, a, epsilon)) {
    b.require_like(a);
    residual.require_like(a);
    check_coefficients(w, a);
    for (const Operand *out : {&y, &residual}) {
        allow_in_place(*out, a);
        allow_in_place(*out, b);
    }
}

LayerNormPlan::LayerNormPlan(Desc y_desc, Desc xhat_desc, Desc deviation_desc, Desc x_desc,
                             Desc w_desc, Desc bias_desc, float epsilon)
    : y(output("y", y_desc)), xhat(output("xhat", xhat_desc, kOptional)),
      deviation(output("std", deviation_desc, kOptional)), x(input("x", x_desc)),
      w(input("w", w_desc, kOptional)), bias(input("bias", bias_desc, kOptional)),
      eps(check_norm(y, x, epsilon)) {
    require(x.shape[-1] > 0, kBadShape, "x has shape {}, expected a last axis that is not empty",
            x.shape);
    if (xhat) xhat.require_like(x);
    if (deviation) {
        deviation.require_dtype_of(x);
        deviation.require_shape(x.shape.without_last(), x);
    }
    check_coefficients(w, x);
    check_coefficients(bias, x);
    allow_in_place(y, x);
    allow_in_place(xhat, x);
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

infiniStatus_t infiniopCreateAddRMSNormDescriptor(infiniopHandle_t handle,
                                                  InfiniopDescriptor **desc, Desc y, Desc residual,
                                                  Desc a, Desc b, Desc w, float eps) {
    return create<AddRmsNormPlan>("add_rms_norm", handle, desc, y, residual, a, b, w, eps);
}
infiniStatus_t infiniopAddRMSNorm(InfiniopDescriptor *desc, void *workspace, size_t size, void *y,
                                  void *residual, const void *a, const void *b, const void *w,
                                  void *stream) {
    return run<AddRmsNormPlan>("add_rms_norm", desc, workspace, size, stream, y, residual, a, b, w);
}

infiniStatus_t infiniopCreateLayerNormDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                 Desc y, Desc xhat, Desc deviation, Desc x, Desc w,
                                                 Desc bias, float eps) {
    return create<LayerNormPlan>("layer_norm", handle, desc, y, xhat, deviation, x, w, bias, eps);
}
infiniStatus_t infiniopLayerNorm(InfiniopDescriptor *desc, void *workspace, size_t size, void *y,
                                 void *xhat, void *deviation, const void *x, const void *w,
                                 const void *bias, void *stream) {
    return run<LayerNormPlan>("layer_norm", desc, workspace, size, stream, y, xhat, deviation, x, w,
                              bias);
}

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
