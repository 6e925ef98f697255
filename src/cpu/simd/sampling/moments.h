// Sums over all of a row's finite logits. Like masses, their terms are rounded to integers, so that
// a filter which uses them cuts at the same place everywhere.
#pragma once

#include "cpu/simd/sampling/kept.h"
#include "ops/reproducible_math.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

struct Entropy {
    // ln Z, where the top weighs 1.
    double log_mass;
    // How far the mean token's log-weight lies below the top's, in bits.
    double mean_depth;
    Mass mass;

    double nats() const { return log_mass + mean_depth * kLn2; }
};

template <class Real>
Entropy entropy_of(Kept<Real> &kept) {
    const Row<Real> &row = kept.row();
    const Softmax<Real> weigh = kept.weigh();
    constexpr int kBlockSize = Row<Real>::kBlockSize;
    alignas(Vec<Real>) Real weights[kBlockSize], depths[kBlockSize];
    MassSum<Real> masses, moments;
    for (int block = 0; block < row.blocks(); ++block) {
        row.exponents(block, weigh, depths);
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kBlockSize; i += kLanes<Real>) {
            const Vec<Real> exponent = load(depths + i), weight = weigh.weight_at(exponent);
            store(weights + i, weight);
            store(depths + i, weight * -exponent);
        }
        masses.add(in_memory(weights));
        moments.add(in_memory(depths));
    }
    const Mass mass = max<Mass>(masses.total(), 1);
    return {reproducible_log(double(mass) / weigh.unit()), double(moments.total()) / double(mass),
            mass};
}

template <class Real>
struct Census {
    int count;
    Real least;
};

template <class Real>
Census<Real> census_of(const Row<Real> &row) {
    using V = Vec<Real>;
    MaskOf<V> count{};
    V least = splat(row.top());
    row.for_blocks([&](const Real *values) {
        V lowest = splat(row.top());
        INFINIOP_UNROLL_BY(4)
        for (int i = 0; i < Row<Real>::kBlockSize; i += kLanes<Real>) {
            const V v = load(values + i);
            const auto finite = v >= -kLargest<Real>;
            count -= finite;
            lowest = min(lowest, finite ? v : splat(kLargest<Real>));
        }
        least = min(least, lowest);
    });
    return {int(reduce_sum(count)), -reduce_max(-least)};
}

// The mean of term(logit), which lies in [0, 2^42], over the `count` finite logits.
template <class Real, class Term>
double mean_of(const Row<Real> &row, int count, Term term) {
    using V = Vec<Real>;
    MassSum<Real> sum;
    row.for_blocks([&](const Real *values) {
        alignas(V) Real terms[Row<Real>::kBlockSize];
        INFINIOP_UNROLL_BY(4)
        for (int i = 0; i < Row<Real>::kBlockSize; i += kLanes<Real>) {
            const V v = load(values + i);
            store(terms + i, v >= -kLargest<Real> ? term(v) : V{});
        }
        sum.add(in_memory(terms));
    });
    return double(sum.total()) / max(count, 1);
}

// The standard deviation of the finite logits.
template <class Real>
double deviation_of(const Row<Real> &row) {
    using V = Vec<Real>;
    const Census<Real> census = census_of(row);
    const double spread = min<double>(double(row.top()) - census.least, kLargest<double>);
    if (!(spread > 0)) return 0;
    // Depths below the top are scaled to at most 2^21, by two factors that a Real can hold.
    const int power = 20 - __builtin_ilogb(spread) - (spread == kLargest<double>);
    const Real first = Real(__builtin_ldexp(1, power / 2));
    const Real second = Real(__builtin_ldexp(1, power - power / 2));
    const Real top = row.top() * first * second;
    const auto depth = [=](V v) { return top - v * first * second; };

    const auto mean =
        Real(mean_of(row, census.count, [=](V v) { return depth(v) * Real(0x1p21); }) * 0x1p-21);
    const double variance = mean_of(row, census.count, [=](V v) {
        const V deviation = depth(v) - mean;
        return deviation * deviation;
    });
    return __builtin_ldexp(__builtin_sqrt(variance), -power);
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
