// Scalar arithmetic for the device, which has neither double nor a standard library.
#pragma once

#include <bang.h>
#include <stdint.h>

namespace infiniop::bang {

constexpr float kInfinity = __builtin_huge_valf(), kLargestFloat = __FLT_MAX__;
constexpr int32_t kMagnitudeBits = 0x7fffffff, kInfinityBits = 0x7f800000;

template <class T>
__mlu_func__ T lesser(T a, T b) {
    return b < a ? b : a;
}

template <class T>
__mlu_func__ T greater(T a, T b) {
    return b > a ? b : a;
}

union FloatBits {
    float value;
    int32_t bits;
};

// Numbers the floats in order, with both zeros at 0.
__mlu_func__ int32_t ordinal(float value) {
    const int32_t bits = FloatBits{value}.bits;
    return bits < 0 ? -(bits & kMagnitudeBits) : bits;
}

__mlu_func__ float from_ordinal(int32_t number) {
    FloatBits result;
    result.bits = number < 0 ? -number | INT32_MIN : number;
    return result.value;
}

// A sum of weights in fixed point, so that adding is exact and its order is of no consequence.
// The best token weighs 1, and 2^24 of those come to 2^62.
using Mass = int64_t;
constexpr float kMassOfOne = 0x1p38f;

__mlu_func__ Mass to_mass(float weight) { return Mass(weight * kMassOfOne); }

// floor(fraction * mass), exactly, for a fraction in [0, 1].
__mlu_func__ Mass portion(Mass mass, float fraction) {
    constexpr int kPoint = 23, kBias = 127;
    constexpr int32_t kOne = 1 << kPoint;
    const int32_t bits = ordinal(fraction);
    const int halvings = kBias - (bits >> kPoint);
    if (halvings > 62) return 0;
    // The whole product has 86 bits, so it is made in two parts.
    const int64_t significand = kOne | (bits & (kOne - 1));
    const Mass high = (mass >> kPoint) * significand, low = (mass & (kOne - 1)) * significand;
    return (high + (low >> kPoint)) >> halvings;
}

} // namespace infiniop::bang
