// Sums of weights in fixed point, so that adding is exact and its order is of no consequence.
#pragma once

#include "bang/kernels/scalars.h"

namespace infiniop::bang {

// The best token weighs 2^38, and 2^24 of those come to 2^62. That takes two words, because the
// registers of an MLU370 have 48 bits.
struct Mass {
    uint32_t high, low;
};
constexpr int kMassPoint = 38;

__mlu_func__ Mass plus(Mass a, Mass b) {
    const uint32_t low = a.low + b.low;
    return {a.high + b.high + (low < a.low), low};
}

__mlu_func__ bool exceeds(Mass a, Mass b) {
    return a.high != b.high ? a.high > b.high : a.low > b.low;
}

__mlu_func__ Mass shifted_right(Mass mass, int places) {
    if (places >= 64) return {0, 0};
    if (places >= 32) return {0, mass.high >> (places - 32)};
    if (places == 0) return mass;
    return {mass.high >> places, mass.high << (32 - places) | mass.low >> places};
}

__mlu_func__ Mass predecessor(Mass mass) { return {mass.high - (mass.low == 0), mass.low - 1}; }

__mlu_func__ Mass beyond_any_mass() { return {UINT32_MAX, UINT32_MAX}; }

// A float from 0 up is significand * 2^(exponent - 23). One below 2^-126 is taken for about 2^-127.
struct Unpacked {
    uint32_t significand;
    int exponent;
};

__mlu_func__ Unpacked unpack(float value) {
    const int32_t bits = FloatBits{value}.bits & kMagnitudeBits;
    return {uint32_t(kLeastNormalBits | (bits & (kLeastNormalBits - 1))),
            (bits >> kFractionWidth) - kExponentBias};
}

// Rounds down. The weight is below 2^26.
__mlu_func__ Mass to_mass(float weight) {
    const Unpacked parts = unpack(weight);
    const Mass from_bit_63 = {parts.significand << (31 - kFractionWidth), 0};
    return shifted_right(from_bit_63, 63 - kMassPoint - parts.exponent);
}

// floor(fraction * mass), exactly, for a fraction in [0, 1): long multiplication from the last bit.
__mlu_func__ Mass portion(Mass mass, float fraction) {
    const Unpacked parts = unpack(fraction);
    Mass product = {0, 0};
    for (int bit = 0; bit <= kFractionWidth; ++bit)
        product = shifted_right(parts.significand >> bit & 1 ? plus(product, mass) : product, 1);
    return shifted_right(product, -1 - parts.exponent);
}

} // namespace infiniop::bang
