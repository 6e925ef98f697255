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
        for (Entry j = 0; j < 4; ++j)
            table_[j] = bit_cast<Entry>(Real(kQuarters[j] * unit)) - (j << kQuarterShift);
    }

    double unit() const { return unit_; }
    Real rate() const { return rate_; }

    // log2 of x's weight over the top's.
    INFINIOP_INLINE V exponent(V x) const { return (x * prescale_ + offset_) * rate_; }
    // The same, as `weight_at` takes it.
    INFINIOP_INLINE V clamped_exponent(V x) const { return clamped(exponent(x)); }

    // Writes those of the run of vectors that logits(i) gives. A pass does this before it weighs
    // any of them, since the whole chain of steps is longer than a processor looks ahead.
    template <class Logits>
    INFINIOP_INLINE void write_exponents(Real *out, Logits logits) const {
        const V offset = splat(offset_), rate = splat(rate_);
        if (__builtin_expect(prescale_ == 1, 1)) {
            INFINIOP_UNROLL_BY(16)
            for (int i = 0; i < kRunLength; ++i)
                store(out + i * kLanes<Real>, clamped((logits(i) + offset) * rate));
        } else {
            INFINIOP_UNROLL_BY(1)
            for (int i = 0; i < kRunLength; ++i)
                store(out + i * kLanes<Real>, clamped_exponent(logits(i)));
        }
        in_memory(out);
    }

    // The weight is the product of the two.
    struct Factors {
        V fraction, power;
    };
    // Adding this rounds an exponent to n quarters, and leaves n in the low bits.
    static constexpr Real kShifter = sizeof(Real) == 4 ? 0x1.8p21 : 0x1.8p50;
    // Only an estimate may have its steps fused.
    template <bool kFused>
    INFINIOP_INLINE Factors factors_at(V exponent) const {
        const V shifted = exponent + kShifter;
        return factors_at<kFused>(shifted, exponent - (shifted - kShifter));
    }
    // `r` is what that rounding has left over.
    template <bool kFused>
    INFINIOP_INLINE Factors factors_at(V shifted, V r) const {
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

    INFINIOP_INLINE static V clamped(V exponent) { return max(exponent, splat(Real(-100))); }

    // The table's entry for the two low bits.
    INFINIOP_INLINE Bits look_up(Bits n) const {
#ifdef __AVX2__
        if constexpr (sizeof(Real) == 4) {
            const auto entries = load_as<__m128>(table_);
#ifdef __AVX512F__
            return Bits(_mm512_permutevar_ps(_mm512_broadcast_f32x4(entries), Native(n)));
#else
            return Bits(_mm256_permutevar_ps(_mm256_set_m128(entries, entries), Native(n)));
#endif
        }
#endif
        const auto even = (n & 1) == 0;
        const Bits lower = even ? splat(table_[0]) : splat(table_[1]);
        const Bits upper = even ? splat(table_[2]) : splat(table_[3]);
        return (n & 2) == 0 ? lower : upper;
    }

    // The bits of unit * 2^(j / 4) / C, less what j adds to them by way of n.
    Entry table_[4] = {};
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

// The sums below take runs of logits, whose clamped exponents `exponents(run, out)` writes.

template <class Real, class Exponents>
INFINIOP_INLINE Mass exact_mass(int runs, const Softmax<Real> weigh, Exponents exponents) {
    alignas(Vec<Real>) Real values[kRunLength * kLanes<Real>];
    MassSum<Real> sum;
    for (int run = 0; run < runs; ++run) {
        exponents(run, values);
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kRunLength * kLanes<Real>; i += kLanes<Real>)
            store(values + i, weigh.weight_at(load(values + i)));
        sum.add(in_memory(values));
    }
    return sum.total();
}

// A sum of weights, and a bound on its relative error.
struct Estimate {
    double mass, error;
};

// Much quicker than the exact sum, but its last bits depend on the instruction set.
template <class Real, class Exponents>
INFINIOP_INLINE Estimate estimated_mass(int runs, const Softmax<Real> weigh, Exponents exponents) {
    alignas(Vec<Real>) Real values[kRunLength * kLanes<Real>];
    Vec<double> total{};
    for (int run = 0; run < runs; ++run) {
        exponents(run, values);
        Vec<Real> sums[2] = {};
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kRunLength; ++i) {
            const auto factors = weigh.template factors_at<true>(load(values + i * kLanes<Real>));
            sums[i % 2] = in_register(mul_add(factors.fraction, factors.power, sums[i % 2]));
        }
        total += fold_to_double(sums[0] + sums[1]);
    }
    // There are at most 12 roundings: 8 in a lane's sum of a run, and the rest between fused steps
    // and plain ones.
    return {reduce_sum(total), 0x1p-20};
}

INFINIOP_INLINE int runs_of(int vectors) { return (vectors + kRunLength - 1) / kRunLength; }

// `exponents` for the vectors that logits(i) gives, of which the last run may have too few.
template <class Real, class Logits>
INFINIOP_INLINE auto exponents_of(int vectors, const Softmax<Real> &weigh, Logits logits) {
    return [=](int run, Real *out) INFINIOP_INLINE_LAMBDA {
        const int first = run * kRunLength;
        if (first + kRunLength <= vectors)
            return weigh.write_exponents(out, [&](int i) { return logits(first + i); });
        INFINIOP_UNROLL_BY(1)
        for (int i = 0; i < kRunLength; ++i) {
            const auto v = first + i < vectors ? logits(first + i) : splat(-kInfinity<Real>);
            store(out + i * kLanes<Real>, weigh.clamped_exponent(v));
        }
    };
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
