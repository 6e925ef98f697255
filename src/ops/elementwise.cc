#include "ops/elementwise.h"

#include "ops/entry_points.h"

#include <cmath>

namespace infiniop {
namespace {

Dims broadcast_shape(const Operand &a, const Operand &b) {
    Dims shape;
    for (int axis = -std::max(a.rank(), b.rank()); axis < 0; ++axis) {
        const int64_t length = a.length(axis), tile = b.length(axis);
        require(length > 0 || tile <= 1, kBadShape,
                "b has shape {}, expected a length of 0 or 1 on axis {} since a has shape {}",
                b.shape, axis, a.shape);
        require(length == 1 || tile == length || (tile > 0 && length % tile == 0), kBadShape,
                "b has shape {}, expected a length that divides {} on axis {} since a has shape {}",
                b.shape, length, axis, a.shape);
        shape.push_back(length == 1 ? tile : length);
    }
    return shape;
}

} // namespace

UnaryPlan::UnaryPlan(Desc y_desc, Desc x_desc, Unary which, Coefficients values)
    : y(output("y", y_desc)), x(input("x", x_desc)), function(which), coefficients(values) {
    x.require_dtype(kFloats);
    y.require_like(x);
    allow_in_place(y, x);
    if (function == Unary::kLeakyRelu)
        require(std::isfinite(values.scale), kBadParam, "slope is {}, expected a finite value",
                values.scale);
    if (function == Unary::kSoftplus) {
        require(std::isnormal(values.scale), kBadParam,
                "beta is {}, expected a finite value that is not 0 or subnormal", values.scale);
        require(!std::isnan(values.threshold), kBadParam, "threshold is nan, expected a number");
    }
}

BinaryPlan::BinaryPlan(Desc c_desc, Desc a_desc, Desc b_desc, Binary which)
    : c(output(which == Binary::kSiluBack ? "dx" : "c", c_desc)),
      a(input(which == Binary::kSiluBack ? "dy" : "a", a_desc)),
      b(input(which == Binary::kSiluBack ? "x" : "b", b_desc)), function(which) {
    const bool gated = function == Binary::kSiluBack || function == Binary::kSwiGlu;
    a.require_dtype(gated || function == Binary::kDiv ? kFloats : kNumbers);
    if (gated) {
        b.require_like(a);
        c.require_like(a);
    } else {
        b.require_dtype_for(a, kFloats, kFloats);
        c.require_dtype_for(a, kFloats, kFloats);
        const Dims shape = broadcast_shape(a, b);
        c.require_shape(shape, shape == b.shape ? b : a);
    }
    allow_in_place(c, a);
    allow_in_place(c, b);
}

SiluAndMulPlan::SiluAndMulPlan(Desc y_desc, Desc x_desc)
    : y(output("y", y_desc)), x(input("x", x_desc)) {
    x.require_dtype(kFloats);
    x.require_rank(1, kMaxRank);
    require(x.shape[-1] % 2 == 0, kBadShape, "x has shape {}, expected an even last length",
            x.shape);
    y.require_dtype_of(x);
    y.require_shape(x.shape.without_last().with(x.shape[-1] / 2), x);
}

} // namespace infiniop

using namespace infiniop;

#define UNARY(Name, op, ...) INFINIOP_OPERATOR_1(Name, #op, UnaryPlan, Unary::k##Name)
#define UNARY_WITH_COEFFICIENTS(Name, op, ...) INFINIOP_RUN_1(Name, #op, UnaryPlan)
#include "ops/unary.def"

infiniStatus_t infiniopCreateLeakyReluDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                 Desc y, Desc x, float slope) {
    return create<UnaryPlan>("leaky_relu", handle, desc, y, x, Unary::kLeakyRelu,
                             Coefficients{slope, 0});
}

infiniStatus_t infiniopCreateSoftplusDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                Desc y, Desc x, float beta, float threshold) {
    return create<UnaryPlan>("softplus", handle, desc, y, x, Unary::kSoftplus,
                             Coefficients{beta, threshold});
}

INFINIOP_OPERATOR_2(Add, "add", BinaryPlan, Binary::kAdd)
INFINIOP_OPERATOR_2(Sub, "sub", BinaryPlan, Binary::kSub)
INFINIOP_OPERATOR_2(Mul, "mul", BinaryPlan, Binary::kMul)
INFINIOP_OPERATOR_2(Div, "div", BinaryPlan, Binary::kDiv)
INFINIOP_OPERATOR_2(SiluBack, "silu_back", BinaryPlan, Binary::kSiluBack)
INFINIOP_OPERATOR_2(SwiGLU, "swiglu", BinaryPlan, Binary::kSwiGlu)
INFINIOP_OPERATOR_1(SiluAndMul, "silu_and_mul", SiluAndMulPlan)
