// A norm is two passes over a row: its sums, then its output. The first is repeated only for the
// rare row whose sums leave the type's range or cancel.
#include "cpu/ops/norm_kernels.h"
#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/base/rows.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// The power of two to scale a row by, given its squared divisor: 1 if that lost nothing.
template <class Real>
Real rescaling(double square) {
    constexpr bool kSingle = sizeof(Real) == 4;
    if (square < (kSingle ? 0x1p-100 : 0x1p-900)) return Real(kSingle ? 0x1p90 : 0x1p600);
    if (square <= kLargest<double>) return 1;
    return Real(kSingle ? 0x1p-80 : 0x1p-600);
}

// The second pass reads from the cache, so it asks for the next row, which usually follows this
// one. This is how far ahead that is, or 0 if two rows would crowd the second-level cache.
template <class T>
int64_t next_row(int64_t count) {
    const int64_t bytes = count * sizeof(T);
    return bytes <= 64 << 10 ? bytes : 0;
}

// The moments of x * prescale - shift.
struct Moments {
    double mean, square; // `square` is the divisor's, eps included
};

template <NormKind kKind, class T>
Moments moments(const T *x, int64_t count, RealOf<T> prescale, RealOf<T> shift, double eps) {
    using V = Vec<RealOf<T>>;
    constexpr bool kCentred = kKind == NormKind::kStandard;
    const auto sums_of = [&](auto value) INFINIOP_INLINE_LAMBDA {
        return accumulate<RealOf<T>, 1 + kCentred>(count,
                                                   [&](auto span, V *sums) INFINIOP_INLINE_LAMBDA {
                                                       const V v = value(span);
                                                       sums[0] = mul_add(v, v, sums[0]);
                                                       if constexpr (kCentred) sums[1] += v;
                                                   });
    };
    const auto sums =
        prescale == 1 && shift == 0
            ? sums_of([&](auto span) { return span.of(x); })
            : sums_of([&](auto span) { return span.keep(span.of(x) * prescale - shift); });
    const double scaled_eps = eps * prescale;
    if (kKind == NormKind::kL2) return {0, max(scaled_eps * scaled_eps, sums.values[0])};
    const double mean = kCentred ? sums.values[kCentred] / count : 0;
    return {mean, max(0.0, sums.values[0] / count - mean * mean) + scaled_eps * prescale};
}

// What takes a row to its norm.
template <NormKind kKind, class Real>
struct Normalizer {
    INFINIOP_INLINE Vec<Real> operator()(Vec<Real> x) const {
        auto v = x * prescale;
        if constexpr (kKind == NormKind::kStandard) v = (v - shift) - mean;
        return v * scale;
    }

    Real prescale, shift, mean, scale, divisor;
};

template <NormKind kKind, class T>
INFINIOP_INLINE Normalizer<kKind, RealOf<T>> measure(const T *x, int64_t count, float eps) {
    using Real = RealOf<T>;
    Real prescale = 1, shift = 0;
    Moments found = moments<kKind>(x, count, prescale, shift, eps);
    // A mean beyond the spread cancels in the variance, so measure again from the mean. Twice is
    // enough to get within a rounding of it; a row of one value needs both.
    for (int round = 0; round < 4; ++round) {
        const double raw_square = found.square + found.mean * found.mean;
        // Round a shift of 1 or more, only a spread of 0 is tiny, and scaling up could overflow.
        const Real factor = prescale == 1 && shift * shift < 1 ? rescaling<Real>(raw_square) : 1;
        if (factor != 1) {
            prescale = factor;
            shift *= factor;
        } else if (found.mean * found.mean > found.square && Real(shift + found.mean) != shift) {
            shift = Real(shift + found.mean);
        } else {
            break;
        }
        found = moments<kKind>(x, count, prescale, shift, eps);
    }

    // A prescale can take eps out of range; only a divisor that is truly 0 may give inf or NaN.
    const double divisor = __builtin_sqrt(found.square), inverse = 1 / divisor;
    const bool too_large = inverse > kLargest<Real> && (found.square > 0 || eps > 0);
    return {prescale, shift, Real(found.mean), too_large ? kLargest<Real> : Real(inverse),
            Real(divisor / prescale)};
}

template <NormKind kKind, class T, class Weight>
void normalize(void *out, const void *in, const void *weights, int64_t count, float eps,
               bool non_temporal) {
    const T *x = static_cast<const T *>(in);
    const auto norm = measure<kKind>(x, count, eps);
    const int64_t ahead = next_row<T>(count);
    generate(static_cast<T *>(out), count, non_temporal, [=](auto span) INFINIOP_INLINE_LAMBDA {
        prefetch(x + span.at, ahead);
        if constexpr (std::is_void_v<Weight>)
            return norm(span.of(x));
        else
            return norm(span.of(x)) * span.of(static_cast<const Weight *>(weights));
    });
}

template <class T>
void layer_norm(const LayerNormRow &row, int64_t count, float eps, bool non_temporal) {
    const T *x = static_cast<const T *>(row.x);
    T *xhat = static_cast<T *>(row.xhat);
    const auto *w = static_cast<const RealOf<T> *>(row.w),
               *bias = static_cast<const RealOf<T> *>(row.bias);
    const auto norm = measure<NormKind::kStandard>(x, count, eps);
    if (row.deviation) ShortSpan{0, 1}.put(static_cast<T *>(row.deviation), splat(norm.divisor));
    const int64_t ahead = next_row<T>(count);
    generate(static_cast<T *>(row.y), count, non_temporal, [=](auto span) INFINIOP_INLINE_LAMBDA {
        prefetch(x + span.at, ahead);
        auto v = norm(span.of(x));
        if (xhat) span.put(xhat, v);
        if (w) v *= span.of(w);
        return bias ? v + span.of(bias) : v;
    });
}

template <class T>
void rms_gradient(void *out, const void *in, const void *incoming, int64_t count, float eps,
                  bool non_temporal) {
    using Real = RealOf<T>;
    using V = Vec<Real>;
    const T *x = static_cast<const T *>(in), *dy = static_cast<const T *>(incoming);
    Real prescale = 1;
    double square, product;
    for (;;) {
        const auto sums = accumulate<Real, 2>(count, [=](auto span, V *sum) INFINIOP_INLINE_LAMBDA {
            const V v = span.of(x) * prescale;
            sum[0] = mul_add(v, v, sum[0]);
            sum[1] = mul_add(v, span.of(dy), sum[1]);
        });
        square = sums.values[0] / count + double(eps) * prescale * prescale;
        product = sums.values[1] / count;
        if (prescale != 1 || rescaling<Real>(square) == 1) break;
        prescale = rescaling<Real>(square);
    }
    const Real slope = Real(-product / square), scale = Real(1 / __builtin_sqrt(square));
    const int64_t ahead = next_row<T>(count);
    generate(static_cast<T *>(out), count, non_temporal, [=](auto span) INFINIOP_INLINE_LAMBDA {
        prefetch(x + span.at, ahead);
        prefetch(dy + span.at, ahead);
        return mul_add(span.of(x) * prescale, splat(slope), span.of(dy)) * scale * prescale;
    });
}

NormFn forward(NormKind kind, infiniDtype_t dtype, infiniDtype_t weight) {
    return for_float(dtype, [=](auto tag) -> NormFn {
        using T = TypeOf<decltype(tag)>;
        if (kind == NormKind::kStandard) return normalize<NormKind::kStandard, T, void>;
        if (kind == NormKind::kL2) return normalize<NormKind::kL2, T, void>;
        if (weight == INFINI_DTYPE_INVALID) return normalize<NormKind::kRms, T, void>;
        return weight == dtype ? normalize<NormKind::kRms, T, T>
                               : normalize<NormKind::kRms, T, RealOf<T>>;
    });
}

LayerNormFn layer(infiniDtype_t dtype) {
    return for_float(dtype,
                     [](auto tag) -> LayerNormFn { return layer_norm<TypeOf<decltype(tag)>>; });
}

NormFn rms_back(infiniDtype_t dtype) {
    return for_float(dtype, [](auto tag) -> NormFn { return rms_gradient<TypeOf<decltype(tag)>>; });
}

} // namespace

const NormKernels norm_kernels = {forward, layer, rms_back};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
