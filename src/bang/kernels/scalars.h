// Scalar arithmetic for the device, which has no double, no 64-bit integer and no standard library.
#pragma once

#include <bang.h>
#include <stdint.h>

namespace infiniop::bang {

constexpr float kInfinity = __builtin_huge_valf(), kLargestFloat = __FLT_MAX__;
constexpr int kFractionWidth = 23, kExponentBias = 127;
constexpr int32_t kMagnitudeBits = 0x7fffffff, kLeastNanBits = 0x7f800001;
constexpr int32_t kLeastNormalBits = 1 << kFractionWidth;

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

// Numbers the floats in order, with both zeros and all the subnormals at 0.
__mlu_func__ int32_t ordinal(float value) {
    const int32_t bits = FloatBits{value}.bits;
    const int32_t distance = greater((bits & kMagnitudeBits) - (kLeastNormalBits - 1), 0);
    return bits < 0 ? -distance : distance;
}

// Never gives a subnormal or -0.
__mlu_func__ float from_ordinal(int32_t number) {
    FloatBits result;
    result.bits = number == 0 ? 0 : greater(number, -number) + (kLeastNormalBits - 1);
    if (number < 0) result.bits |= INT32_MIN;
    return result.value;
}

} // namespace infiniop::bang
