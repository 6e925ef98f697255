// A token's weight is its unnormalized probability, and a mass is a sum of weights.
#pragma once

#include "cpu/simd/base/vec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// exp((x - top) / temperature), for x <= top. It is exactly 1 at the top, and never below 2^-100:
// that is nothing beside 1, and keeps subnormals out of the sums. If the top is infinite, it is
// 2^-100 throughout.
template <class Real>
class Softmax {
    using V = Vec<Real>;

public:
    Softmax() = default;
    Softmax(Real top, float temperature) {
        // Scaling x and top by a power of two keeps the rate, and their difference, within F32.
        // Under a tiny temperature any top above 2^-30 outweighs its neighbours however we round.
        double prescale = 1;
        if (temperature > 0x1p100f) prescale = 0x1p-8;
        if (temperature < 0x1p-100f && __builtin_fabs(top) < 0x1p-30) prescale = 0x1p64;
        constexpr double kLog2E = 1.4426950408889634;
        // Beside an infinite top every distance is clamped, and a rate of 1 makes that weight
        // exact.
        const double exact_rate = top == kInfinity<Real> ? 1 : kLog2E / temperature / prescale;
        const Real rate = Real(min<double>(exact_rate, kLargest<Real>));
        prescale_ = splat(Real(prescale));
        offset_ = splat(Real(-top * prescale));
        rate_ = splat(rate);
        lowest_ = splat(-100 / rate);
    }

    INFINIOP_INLINE V operator()(V x) const { return weight_at(mul_add(x, prescale_, offset_)); }
    double operator()(Real x) const { return (*this)(splat(x))[0]; }

    // All but extreme temperatures get the same weights from `unscaled`, which leaves a step to the
    // adders: the multipliers are what limits a long sum.
    bool is_scaled() const { return prescale_[0] != 1; }
    INFINIOP_INLINE V unscaled(V x) const { return weight_at(x + offset_); }

    bool operator==(const Softmax &other) const {
        return prescale_[0] == other.prescale_[0] && offset_[0] == other.offset_[0] &&
               rate_[0] == other.rate_[0];
    }

private:
    INFINIOP_INLINE V weight_at(V distance) const {
        // Adding 1.5 * 2^mantissa rounds to an integer n. With the exponent's bias added too, the
        // low bits are the exponent field of 2^n.
        constexpr int kMantissa = sizeof(Real) == 4 ? 23 : 52;
        constexpr int kBias = sizeof(Real) == 4 ? 127 : 1023;
        const V shifter = splat(Real((int64_t(3) << (kMantissa - 1)) + kBias));
        distance = max(distance, lowest_);
        const V shifted = mul_add(distance, rate_, shifter);
        const V r = mul_add(distance, rate_, shifter - shifted);
        using Bits = Vec<std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>>;
        // This product is exact, so a sum can fuse it into its addition and stay the same.
        return exp2_fraction(r) * V(Bits(shifted) << kMantissa);
    }

    V prescale_{}, offset_{}, rate_{}, lowest_{};
};

// With this for a weight, selecting by mass selects by rank.
template <class Real>
struct Ones {
    INFINIOP_INLINE Vec<Real> operator()(Vec<Real>) const { return splat(Real(1)); }
    double operator()(Real) const { return 1; }
};

// A lane adds this many weights in F32, within 5e-7 (the mean partial sum is half the whole),
// before the sum moves to F64.
constexpr int kRunLength = 16;

// The sum of term(i) over i = 0, kLanes, ... below `size`.
template <class Real, class Term>
INFINIOP_INLINE double sum_vectors(int size, Term term) {
    constexpr int kRun = kRunLength * kLanes<Real>;
    Vec<double> total{};
    int start = 0;
    for (; start + kRun <= size; start += kRun) {
        Vec<Real> run{};
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kRun; i += kLanes<Real>)
            run = in_register(run + term(start + i));
        total += fold_to_double(run);
    }
    Vec<Real> run{};
    for (; start < size; start += kLanes<Real>)
        run += term(start);
    total += fold_to_double(run);
    return reduce_sum(total);
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
