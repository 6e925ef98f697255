// Elementary functions of vectors. For F32 they are minimax polynomials, fitted for relative error
// unless a comment says otherwise. For F64, which no model's hot path uses, they are libm's.
#pragma once

#include "cpu/simd/base/vec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

using Floats = Vec<float>;
using Doubles = Vec<double>;

template <class V, class Function>
INFINIOP_INLINE V each_lane(V v, Function function) {
    for (int lane = 0; lane < kLanes<LaneOf<V>>; ++lane)
        v[lane] = function(v[lane]);
    return v;
}

template <class V>
INFINIOP_INLINE V constant(double value) {
    return splat(LaneOf<V>(value));
}

template <class V>
INFINIOP_INLINE MaskOf<V> sign_bits(V x) {
    return MaskOf<V>(x) & MaskOf<V>(constant<V>(-0.0));
}
template <class V>
INFINIOP_INLINE V abs(V x) {
    return V(MaskOf<V>(x) & ~MaskOf<V>(constant<V>(-0.0)));
}
// `magnitude` is not negative.
template <class V>
INFINIOP_INLINE V with_sign_of(V x, V magnitude) {
    return V(MaskOf<V>(magnitude) | sign_bits(x));
}

// Clamping leaves NaN as it is.
template <class V>
INFINIOP_INLINE V clamp(V x, double least, double most) {
    return min(constant<V>(most), max(constant<V>(least), x));
}

// Rounds toward 0.
template <class V>
INFINIOP_INLINE V trunc(V x) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    if constexpr (sizeof(LaneOf<V>) == 4)
        return _mm256_round_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
#endif
    // Every number from 2^mantissa up is whole, so adding that rounds.
    const V whole = constant<V>(sizeof(LaneOf<V>) == 4 ? 0x1p23 : 0x1p52), size = abs(x);
    const V nearest = size < whole ? (size + whole) - whole : size;
    return with_sign_of(x, nearest > size ? nearest - 1 : nearest);
}

// Halves go away from 0. Adding 1/2 itself would carry the number just below 1/2 up to 1.
template <class V>
INFINIOP_INLINE V round(V x) {
    const V almost_half = constant<V>(0.5 - (sizeof(LaneOf<V>) == 4 ? 0x1p-25 : 0x1p-54));
    return trunc(x + with_sign_of(x, almost_half));
}

#ifdef INFINIOP_X86
INFINIOP_INLINE Floats sqrt(Floats x) { return INFINIOP_X86(sqrt_ps)(x); }
INFINIOP_INLINE Doubles sqrt(Doubles x) { return INFINIOP_X86(sqrt_pd)(x); }
#else
INFINIOP_INLINE Floats sqrt(Floats x) {
    return each_lane(x, [](float v) { return __builtin_sqrtf(v); });
}
INFINIOP_INLINE Doubles sqrt(Doubles x) {
    return each_lane(x, [](double v) { return __builtin_sqrt(v); });
}
#endif

// Adding this rounds to an integer n, and leaves n + 127, F32's exponent for 2^n, in the low bits.
constexpr float kExponentShifter = 0x1.8p23f + 127;
INFINIOP_INLINE Floats power_of_two(Floats shifted) { return Floats(Vec<uint32_t>(shifted) << 23); }

// x = n ln 2 + r, with |r| <= ln 2 / 2.
struct ExpReduction {
    INFINIOP_INLINE explicit ExpReduction(Floats x) {
        shifted = mul_add(x, splat(1.44269504f), splat(kExponentShifter));
        const Floats n = shifted - kExponentShifter;
        // ln 2 in two parts; the first has so few bits that its product with n is exact.
        r = mul_add(n, splat(2.12194440e-4f), mul_add(n, splat(-0.693359375f), x));
    }
    // e^r - 1, within 1.3e-8 of itself.
    INFINIOP_INLINE Floats expm1_r() const {
        return mul_add(
            r * r,
            polynomial(r, 0.499999982, 0.166665436, 0.0416671998, 0.008366519, 0.00138825218), r);
    }
    // e^r, within 9.2e-8.
    INFINIOP_INLINE Floats exp_r() const {
        return polynomial(r, 1.0, 0.999999707, 0.499991493, 0.166676365, 0.0418979644,
                          0.00829030818);
    }

    Floats shifted, r;
};

INFINIOP_INLINE Floats exp(Floats x) {
    const ExpReduction reduced(clamp(x, -105, 89));
    // 2^n in two factors reaches both the subnormals and infinity.
    const auto n = Vec<int32_t>(reduced.shifted) - bit_cast<int32_t>(kExponentShifter),
               half = n >> 1;
    return reduced.exp_r() * Floats((half + 127) << 23) * Floats((n - half + 127) << 23);
}

// e^x for x <= 0. It is 0 from x = -87.7 down, where it would be subnormal.
INFINIOP_INLINE Floats decay(Floats x) {
    const ExpReduction reduced(max(splat(-88.0f), x));
    return reduced.exp_r() * power_of_two(reduced.shifted);
}

// 1 + e^x. It is infinite from x = 88.4 up, where its inverse is subnormal anyway.
INFINIOP_INLINE Floats one_plus_exp(Floats x) {
    const ExpReduction reduced(clamp(x, -80, 89));
    return mul_add(reduced.exp_r(), power_of_two(reduced.shifted), splat(1.0f));
}

// e^x - 1, for x in [-20, 88].
INFINIOP_INLINE Floats bounded_expm1(Floats x) {
    const ExpReduction reduced(x);
    const Floats scale = power_of_two(reduced.shifted);
    return mul_add(reduced.expm1_r(), scale, scale - 1);
}

INFINIOP_INLINE Floats expm1(Floats x) {
    const ExpReduction reduced(clamp(x, -20, 89));
    // By way of half the result, since 2^128 is out of range though the result may not be.
    const Floats half = power_of_two(reduced.shifted - 1);
    const Floats result = 2 * mul_add(reduced.expm1_r(), half, half - 0.5f);
    return abs(x) < 0x1p-25f ? x : result;
}

INFINIOP_INLINE Floats tanh(Floats x) {
    const Floats grown = bounded_expm1(min(splat(20.0f), 2 * abs(x)));
    return with_sign_of(x, grown / (grown + 2));
}

INFINIOP_INLINE Floats log(Floats x) {
    // x = 2^n (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)). Subnormals are scaled up first.
    constexpr int32_t kRootHalf = 0x3f3504f3;
    const auto subnormal = x < __FLT_MIN__;
    const auto bits = Vec<int32_t>(Vec<uint32_t>(subnormal ? x * 0x1p23f : x) - kRootHalf);
    const Floats n = __builtin_convertvector((bits >> 23) - (subnormal & 23), Floats);
    const Floats f = Floats((bits & 0x7fffff) + kRootHalf) - 1;
    const Floats higher = polynomial(f, -0.499999916, 0.333339502, -0.250017553, 0.199620721,
                                     -0.165705082, 0.149179737, -0.143075217, 0.0873484277);
    const Floats result = mul_add(n, splat(0.693147181f), mul_add(f * f, higher, f));
    const Floats nonzero = x < 0 ? splat(kNan<float>) : x;
    const Floats special = x == 0 ? splat(-kInfinity<float>) : nonzero;
    return ((x > 0) & (x < kInfinity<float>)) ? result : special;
}

// log(1 + x) = 2 atanh(x / (2 + x)), for x in [0, 1].
INFINIOP_INLINE Floats log1p_unit(Floats x) {
    const Floats twice = x / mul_add(x, splat(0.5f), splat(1.0f)), square = 0.25f * twice * twice;
    return mul_add(twice * square,
                   polynomial(square, 0.333332081, 0.200107636, 0.140009027, 0.140059931), twice);
}

// The standard normal distribution function, within 1.5e-7 absolutely.
INFINIOP_INLINE Floats normal_cdf(Floats x) {
    // log2 of the tail beyond |x|, fitted on [0, 6.5] for the tail's absolute error. From there it
    // only falls, and the clamp turns it into an exact 0.
    const Floats exponent =
        max(polynomial(abs(x), -1.0, -1.1511089, -0.459165381, -0.0526550378, 0.0073285128,
                       -3.618415e-4, -8.63641219e-5, 1.75146156e-5, -9.89201096e-7),
            splat(-127.0f));
    const Floats shifted = exponent + kExponentShifter;
    const Floats tail =
        exp2_fraction(exponent - (shifted - kExponentShifter)) * power_of_two(shifted);
    return x < 0 ? tail : 1 - tail;
}

// Takes from libm the lanes of `wave` whose angle is past the limit.
template <bool kCosine>
[[gnu::noinline, gnu::cold]] Floats mend_far_lanes(Floats result, Doubles low, Doubles high,
                                                   double limit) {
    for (int lane = 0; lane < kLanes<float>; ++lane) {
        const double angle = lane < kLanes<double> ? low[lane] : high[lane - kLanes<double>];
        if (__builtin_fabs(angle) > limit)
            result[lane] = float(kCosine ? __builtin_cos(angle) : __builtin_sin(angle));
    }
    return result;
}

// The cosine or the sine, as F32, of angles in F64.
template <bool kCosine>
INFINIOP_INLINE Floats wave(Wide angles) {
    // angle + phase = n pi + r. Pi's first part has 31 bits, so its product is exact up to kLimit.
    constexpr double kPi = 3.141592653589793, kPiHigh = 0x1.921fb544p1,
                     kPiLow = 0x1.0b4611a626331p-33;
    constexpr double kPhase = kCosine ? 0.5 : 0, kShifter = 0x1.8p52, kLimit = 0x1p21;
    const auto reduce = [](Doubles angle) {
        const Doubles shifted = kCosine ? mul_add(angle, splat(1 / kPi), splat(kPhase)) + kShifter
                                        : mul_add(angle, splat(1 / kPi), splat(kShifter));
        const Doubles n = (shifted - kShifter) - kPhase;
        const Doubles r = mul_add(n, splat(-kPiLow), mul_add(n, splat(-kPiHigh), angle));
        return Doubles(Vec<uint64_t>(r) ^ Vec<uint64_t>(shifted) << 63);
    };
    const Floats r = to_float({reduce(angles.low), reduce(angles.high)}), square = r * r;
    const Floats higher =
        polynomial(square, -0.166666595, 0.00833306521, -1.98095215e-4, 2.60559025e-6);
    const auto result = Floats(MaskOf<Floats>(mul_add(r * square, higher, r)) | sign_bits(r));

    if (__builtin_expect(any((abs(angles.low) > kLimit) | (abs(angles.high) > kLimit)), 0))
        return mend_far_lanes<kCosine>(result, angles.low, angles.high, kLimit);
    return result;
}
INFINIOP_INLINE Floats sin(Floats x) { return wave<false>(to_double(x)); }
INFINIOP_INLINE Floats cos(Floats x) { return wave<true>(to_double(x)); }

#define INFINIOP_FROM_LIBM(name, expression)                                                       \
    [[gnu::noinline]] inline Doubles name(Doubles lanes) {                                         \
        return each_lane(lanes, [](double x) { return expression; });                              \
    }
INFINIOP_FROM_LIBM(exp, __builtin_exp(x))
INFINIOP_FROM_LIBM(decay, __builtin_exp(x))
INFINIOP_FROM_LIBM(one_plus_exp, 1 + __builtin_exp(x))
INFINIOP_FROM_LIBM(expm1, __builtin_expm1(x))
INFINIOP_FROM_LIBM(tanh, __builtin_tanh(x))
INFINIOP_FROM_LIBM(log, __builtin_log(x))
INFINIOP_FROM_LIBM(log1p_unit, __builtin_log1p(x))
INFINIOP_FROM_LIBM(normal_cdf, __builtin_erfc(x * -0.70710678118654752) / 2)
INFINIOP_FROM_LIBM(sin, __builtin_sin(x))
INFINIOP_FROM_LIBM(cos, __builtin_cos(x))
#undef INFINIOP_FROM_LIBM

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
