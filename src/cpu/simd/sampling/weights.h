// A token's weight is its unnormalized probability. It takes only additions and multiplications,
// none of them fused, so every processor gives the same bits.
#pragma once

#include "cpu/simd/sampling/mass.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// unit * exp((x - top) / temperature), for x <= top and a finite top. It is never below
// unit * 2^-100, which has no mass, and keeps subnormals out of the sums.
template <class Real>
class Softmax {
    using V = Vec<Real>;
    using Bits = Vec<std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>>;

public:
    Softmax() = default;
    // `unit`, the weight of the top, is a power of two.
    Softmax(Real top, float temperature, double unit) : unit_(unit) {
        // Scaling x and top by a power of two keeps the rate, and their difference, within F32.
        // Under a tiny temperature any top above 2^-30 outweighs its neighbours however we round.
        double prescale = 1;
        if (temperature > 0x1p100f) prescale = 0x1p-8;
        if (temperature < 0x1p-100f && __builtin_fabs(top) < 0x1p-30) prescale = 0x1p64;
        constexpr double kLog2E = 1.4426950408889634;
        prescale_ = Real(prescale);
        offset_ = Real(-top * prescale);
        rate_ = Real(min<double>(kLog2E / temperature / prescale, kLargest<Real>));
        constexpr double kQuarters[] = {1 / kC, 1.189207115002721 / kC, 1.4142135623730951 / kC,
                                        1.681792830507429 / kC};
        for (int lane = 0; lane < kTableLength; ++lane) {
            const Entry entry = bit_cast<Entry>(Real(kQuarters[lane % 4] * unit));
            table_[lane] = entry - (Entry(lane % 4) << kQuarterShift);
        }
    }

    double unit() const { return unit_; }

    // log2 of x's weight over the top's.
    INFINIOP_INLINE V exponent(V x) const { return (x * prescale_ + offset_) * rate_; }
    // The same, as `weight_at` takes it. A pass works these out for a run of vectors before it
    // weighs any: the whole chain of steps is longer than a processor looks ahead.
    INFINIOP_INLINE V clamped_exponent(V x) const { return max(exponent(x), splat(Real(-100))); }

    // The weight is the product of the two.
    struct Factors {
        V fraction, power;
    };
    // Only an estimate may have its steps fused.
    template <bool kFused>
    INFINIOP_INLINE Factors factors_at(V exponent) const {
        // Adding this rounds to n quarters, and leaves n in the low bits.
        constexpr Real kShifter = sizeof(Real) == 4 ? 0x1.8p21 : 0x1.8p50;
        const V shifted = exponent + kShifter, r = exponent - (shifted - kShifter);
        const V power = V((Bits(shifted) << kQuarterShift) + look_up(Bits(shifted)));
        if constexpr (kFused)
            return {mul_add(mul_add(r + Real(kA), r, splat(Real(kB))), r, splat(Real(kC))), power};
        return {((r + Real(kA)) * r + Real(kB)) * r + Real(kC), power};
    }
    INFINIOP_INLINE V weight_at(V exponent) const {
        const Factors factors = factors_at<false>(exponent);
        return factors.fraction * factors.power;
    }

    INFINIOP_INLINE V operator()(V x) const { return weight_at(clamped_exponent(x)); }
    [[gnu::noinline]] int64_t mass(Real x) const { return mass_of_weight((*this)(splat(x))[0]); }

    bool operator==(const Softmax &other) const {
        return prescale_ == other.prescale_ && offset_ == other.offset_ && rate_ == other.rate_;
    }

private:
    using Entry = LaneOf<Bits>;

    // ((r + A) r + B) r + C is C 2^r within 4.1e-7 for |r| <= 1/8: the minimax fit that is exact
    // at 0.
    static constexpr double kA = 4.3327885f, kB = 12.49532f, kC = 18.026922f;
    static constexpr int kQuarterShift = sizeof(Real) == 4 ? 21 : 50;
    static constexpr int kTableLength = kLanes<Real> < 4 ? 4 : kLanes<Real>;

    // The table's entry for the two low bits.
    INFINIOP_INLINE Bits look_up(Bits n) const {
#ifdef __AVX2__
        if constexpr (sizeof(Real) == 4)
            return Bits(INFINIOP_X86(permutevar_ps)(load_as<V>(table_), Native(n)));
#endif
        const auto even = (n & 1) == 0;
        const Bits lower = even ? splat(table_[0]) : splat(table_[1]);
        const Bits upper = even ? splat(table_[2]) : splat(table_[3]);
        return (n & 2) == 0 ? lower : upper;
    }

    // The bits of unit * 2^(j / 4) / C, less what j adds to them by way of n.
    Entry table_[kTableLength] = {};
    Real prescale_ = 0, offset_ = 0, rate_ = 0;
    double unit_ = 0;
};

// No token at or below one of this mass has more. Rounding keeps weights from being quite monotone.
inline int64_t heaviest_below(int64_t mass) { return mass + (mass >> 18) + 1; }

// With this for a weight, selecting by mass selects by rank.
template <class Real>
struct Ones {
    INFINIOP_INLINE Vec<Real> operator()(Vec<Real>) const { return splat(Real(1)); }
    int64_t mass(Real) const { return 1; }
};

// The sums below go through `vectors` vectors of logits. `exponents(first, count, out)` writes the
// clamped exponents of a run of them.

template <class Real, class Exponents>
INFINIOP_INLINE Mass exact_mass(int vectors, const Softmax<Real> weigh, Exponents exponents) {
    alignas(Vec<Real>) Real run[kRunLength * kLanes<Real>];
    MassSum<Real> sum;
    for (int first = 0; first < vectors; first += kRunLength) {
        const int count = min(kRunLength, vectors - first);
        exponents(first, count, run);
        INFINIOP_UNROLL_BY(8)
        for (int i = 0; i < count; ++i)
            store(run + i * kLanes<Real>, weigh.weight_at(load(run + i * kLanes<Real>)));
        sum.add(run, count);
    }
    return sum.total();
}

// An estimate differs from the sum of the weights by at most 12 roundings: 8 in a lane's sum of a
// run, and the rest between fused steps and plain ones.
constexpr double kEstimateError = 0x1p-20;

// Much quicker than the exact sum, but its last bits depend on the instruction set.
template <class Real, class Exponents>
INFINIOP_INLINE double estimated_mass(int vectors, const Softmax<Real> weigh, Exponents exponents) {
    alignas(Vec<Real>) Real run[kRunLength * kLanes<Real>];
    Vec<double> total{};
    for (int first = 0; first < vectors; first += kRunLength) {
        const int count = min(kRunLength, vectors - first);
        exponents(first, count, run);
        Vec<Real> sum{}, other{};
        INFINIOP_UNROLL_BY(8)
        for (int i = 0; i < count; ++i) {
            const auto factors = weigh.template factors_at<true>(load(run + i * kLanes<Real>));
            const Vec<Real> next = mul_add(factors.fraction, factors.power, other);
            other = sum;
            sum = next;
        }
        total += fold_to_double(sum + other);
    }
    return reduce_sum(total);
}

// `exponents` for logits that lie in an array.
template <class Real>
INFINIOP_INLINE auto exponents_of(const Real *logits, const Softmax<Real> &weigh) {
    return [logits, weigh](int first, int count, Real *out) {
        INFINIOP_UNROLL_BY(8)
        for (int i = 0; i < count; ++i)
            store(out + i * kLanes<Real>,
                  weigh.clamped_exponent(load(logits + (first + i) * kLanes<Real>)));
    };
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
