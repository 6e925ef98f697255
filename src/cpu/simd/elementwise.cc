#include "cpu/ops/row_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/math.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

template <class V>
INFINIOP_INLINE V hard_sigmoid(V x) {
    return clamp(x + 3, 0, 6) * constant<V>(1.0 / 6);
}

// x * sigmoid(gate)
template <class V>
INFINIOP_INLINE V gated(V x, V gate) {
    return x / one_plus_exp(-gate);
}

template <Unary kFunction, class V>
INFINIOP_INLINE V apply(V x, Coefficients coefficients) {
    const V zero{}, one = constant<V>(1), scale = constant<V>(coefficients.scale);
    switch (kFunction) {
    case Unary::kAbs: return abs(x);
    case Unary::kNeg: return -x;
    case Unary::kSqr: return x * x;
    case Unary::kSqrt: return sqrt(x);
    case Unary::kSgn: return (x > 0 ? one : zero) - (x < 0 ? one : zero);
    case Unary::kStep: return x > 0 ? one : zero;
    case Unary::kFloor: return trunc(x) > x ? trunc(x) - 1 : trunc(x);
    case Unary::kCeil: return trunc(x) < x ? trunc(x) + 1 : trunc(x);
    case Unary::kTrunc: return trunc(x);
    case Unary::kRound: return round(x);
    case Unary::kExp: return exp(x);
    case Unary::kExpm1: return expm1(x);
    case Unary::kLog: return log(x);
    case Unary::kSin: return sin(x);
    case Unary::kCos: return cos(x);
    case Unary::kTanh: return tanh(x);
    case Unary::kRelu: return max(zero, x);
    case Unary::kElu: return x > 0 ? x : expm1(x);
    case Unary::kSigmoid: return gated(one, x);
    case Unary::kSilu: return gated(x, x);
    case Unary::kHardSigmoid: return hard_sigmoid(x);
    case Unary::kHardSwish: return x * hard_sigmoid(x);
    case Unary::kGelu: return x * normal_cdf(x);
    case Unary::kGeluTanh: {
        // (1 + tanh(u)) / 2 = sigmoid(2 u), which does not cancel for negative x.
        constexpr double kLinear = 2 * 0.79788456080286536; // 2 sqrt(2 / pi)
        return gated(x, x * polynomial(x * x, kLinear, kLinear * 0.044715));
    }
    case Unary::kQuickGelu: return gated(x, x * constant<V>(1.702));
    case Unary::kLeakyRelu: return x > 0 ? x : x * scale;
    case Unary::kSoftplus: {
        const V scaled = x * scale;
        const V excess = log1p_unit(exp(-abs(scaled))) * (one / scale);
        return scaled > constant<V>(coefficients.threshold) ? x : (scaled > 0 ? x : zero) + excess;
    }
    }
    return x;
}

template <Binary kFunction, class V>
INFINIOP_INLINE V apply(V a, V b) {
    if constexpr (kFunction == Binary::kAdd) return a + b;
    if constexpr (kFunction == Binary::kSub) return a - b;
    if constexpr (kFunction == Binary::kMul) return a * b;
    if constexpr (kFunction == Binary::kDiv) return a / b;
    if constexpr (kFunction == Binary::kSwiGlu) return a * gated(b, b);
    if constexpr (kFunction == Binary::kSiluBack) {
        // The smaller of s and 1 - s comes straight from the exponential, so neither cancels.
        const V one = constant<V>(1), small = one / one_plus_exp(abs(b)), large = one - small;
        return a * ((b < 0 ? small : large) * mul_add(b, b < 0 ? large : small, one));
    }
}

template <Unary kFunction, class T>
void map_unary(void *out, const void *in, const void *, int64_t count, Coefficients coefficients,
               bool stream) {
    const T *x = static_cast<const T *>(in);
    generate(static_cast<T *>(out), count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA {
        return apply<kFunction>(span.of(x), coefficients);
    });
}

template <Binary kFunction, class T>
void map_binary(void *out, const void *first, const void *second, int64_t count, Coefficients,
                bool stream) {
    const T *a = static_cast<const T *>(first), *b = static_cast<const T *>(second);
    generate(static_cast<T *>(out), count, stream, [=](auto span) INFINIOP_INLINE_LAMBDA {
        return apply<kFunction>(span.of(a), span.of(b));
    });
}

MapFn unary(Unary function, infiniDtype_t dtype) {
    return for_float(dtype, [=](auto tag) -> MapFn {
        using T = TypeOf<decltype(tag)>;
        switch (function) {
#define CASE(Name, op)                                                                             \
    case Unary::k##Name: return map_unary<Unary::k##Name, T>;
            INFINIOP_UNARY_FUNCTIONS(CASE)
#undef CASE
        case Unary::kLeakyRelu: return map_unary<Unary::kLeakyRelu, T>;
        case Unary::kSoftplus: return map_unary<Unary::kSoftplus, T>;
        }
        return nullptr;
    });
}

MapFn binary(Binary function, infiniDtype_t dtype) {
    return for_number(dtype, [=](auto tag) -> MapFn {
        using T = TypeOf<Wrapping<TypeOf<decltype(tag)>>>;
        if constexpr (!std::is_integral_v<T>) {
            if (function == Binary::kDiv) return map_binary<Binary::kDiv, T>;
            if (function == Binary::kSwiGlu) return map_binary<Binary::kSwiGlu, T>;
            if (function == Binary::kSiluBack) return map_binary<Binary::kSiluBack, T>;
        }
        if (function == Binary::kAdd) return map_binary<Binary::kAdd, T>;
        return function == Binary::kSub ? map_binary<Binary::kSub, T> : map_binary<Binary::kMul, T>;
    });
}

} // namespace

const ElementwiseKernels elementwise_kernels = {unary, binary};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
