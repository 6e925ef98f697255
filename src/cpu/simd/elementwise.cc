#include "cpu/ops/elementwise_kernels.h"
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

template <class V>
INFINIOP_INLINE V gelu_tanh(V x) {
    // (1 + tanh(u)) / 2 = sigmoid(2 u), which does not cancel for negative x.
    constexpr double kLinear = 2 * 0.79788456080286536; // 2 sqrt(2 / pi)
    return gated(x, x * polynomial(x * x, kLinear, kLinear * 0.044715));
}

template <class V>
INFINIOP_INLINE V softplus(V x, V beta, V threshold) {
    const V scaled = x * beta, positive_part = scaled > 0 ? x : V{};
    const V excess = log1p_unit(exp(-abs(scaled))) * (1 / beta);
    return scaled > threshold ? x : positive_part + excess;
}

template <Unary kFunction, class V>
INFINIOP_INLINE V apply(V x, Coefficients coefficients) {
    [[maybe_unused]] const V zero{}, one = constant<V>(1), scale = constant<V>(coefficients.scale),
                                     threshold = constant<V>(coefficients.threshold);
#define UNARY(Name, op, cost, value)                                                               \
    if constexpr (kFunction == Unary::k##Name) return value;
#include "ops/unary.def"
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
               bool non_temporal) {
    const T *x = static_cast<const T *>(in);
    generate<cost_of(kFunction)>(static_cast<T *>(out), count, non_temporal,
                                 [=](auto span) INFINIOP_INLINE_LAMBDA {
                                     return apply<kFunction>(span.of(x), coefficients);
                                 });
}

template <Binary kFunction, class T>
void map_binary(void *out, const void *first, const void *second, int64_t count, Coefficients,
                bool non_temporal) {
    const T *a = static_cast<const T *>(first), *b = static_cast<const T *>(second);
    generate<cost_of(kFunction)>(
        static_cast<T *>(out), count, non_temporal,
        [=](auto span) INFINIOP_INLINE_LAMBDA { return apply<kFunction>(span.of(a), span.of(b)); });
}

// The fallback leaves halves to the F32 kernel, for all but the sums and products.
template <class T>
constexpr bool kHasEveryKernel = !(kIsFallback && kIsHalf<T>);

MapFn unary(Unary function, infiniDtype_t dtype) {
    return for_float(dtype, [=](auto tag) -> MapFn {
        using T = TypeOf<decltype(tag)>;
        if constexpr (kHasEveryKernel<T>) {
#define UNARY(Name, ...)                                                                           \
    if (function == Unary::k##Name) return map_unary<Unary::k##Name, T>;
#include "ops/unary.def"
        }
        return nullptr;
    });
}

MapFn binary(Binary function, infiniDtype_t dtype) {
    return for_number(dtype, [=](auto tag) -> MapFn {
        using T = TypeOf<Wrapping<TypeOf<decltype(tag)>>>;
        if (function == Binary::kAdd) return map_binary<Binary::kAdd, T>;
        if (function == Binary::kSub) return map_binary<Binary::kSub, T>;
        if (function == Binary::kMul) return map_binary<Binary::kMul, T>;
        if constexpr (!std::is_integral_v<T> && kHasEveryKernel<T>) {
            if (function == Binary::kDiv) return map_binary<Binary::kDiv, T>;
            if (function == Binary::kSwiGlu) return map_binary<Binary::kSwiGlu, T>;
            if (function == Binary::kSiluBack) return map_binary<Binary::kSiluBack, T>;
        }
        return nullptr;
    });
}

} // namespace

const ElementwiseKernels elementwise_kernels = {unary, binary};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
