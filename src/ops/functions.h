// The element-wise functions, the norms and the softmaxes by name. Plain data: kernels include
// this.
#pragma once

namespace infiniop {

// The C name, and the name in Python and in messages, of those that take no parameter.
#define INFINIOP_UNARY_FUNCTIONS(X)                                                                \
    X(Abs, "abs")                                                                                  \
    X(Neg, "neg")                                                                                  \
    X(Sqr, "sqr")                                                                                  \
    X(Sqrt, "sqrt")                                                                                \
    X(Sgn, "sgn")                                                                                  \
    X(Step, "step")                                                                                \
    X(Floor, "floor")                                                                              \
    X(Ceil, "ceil")                                                                                \
    X(Trunc, "trunc")                                                                              \
    X(Round, "round")                                                                              \
    X(Exp, "exp")                                                                                  \
    X(Expm1, "expm1")                                                                              \
    X(Log, "log")                                                                                  \
    X(Sin, "sin")                                                                                  \
    X(Cos, "cos")                                                                                  \
    X(Tanh, "tanh")                                                                                \
    X(Relu, "relu")                                                                                \
    X(Elu, "elu")                                                                                  \
    X(Sigmoid, "sigmoid")                                                                          \
    X(Silu, "silu")                                                                                \
    X(HardSigmoid, "hardsigmoid")                                                                  \
    X(HardSwish, "hardswish")                                                                      \
    X(Gelu, "gelu")                                                                                \
    X(GeluTanh, "gelu_tanh")                                                                       \
    X(QuickGelu, "gelu_quick")

#define INFINIOP_ENUMERATOR(Name, op) k##Name,
enum class Unary { INFINIOP_UNARY_FUNCTIONS(INFINIOP_ENUMERATOR) kLeakyRelu, kSoftplus };
#undef INFINIOP_ENUMERATOR

enum class Binary { kAdd, kSub, kMul, kDiv, kSiluBack, kSwiGlu };

// LeakyRelu's slope, or Softplus's beta and threshold.
struct Coefficients {
    float scale, threshold;
};

enum class NormKind { kStandard, kRms, kL2 };

enum class SoftmaxKind { kPlain, kLog, kCausal };

} // namespace infiniop
