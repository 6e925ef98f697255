// Typical-p: keeps the tokens whose log-probabilities lie nearest the mean.
#pragma once

#include "cpu/simd/base/math.h"
#include "cpu/simd/sampling/moments.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Selects by the distance from the mean, and keeps all that tie with the last. Two logits of
// different weights can lie at one distance, so `select`, which only counts ties, cannot serve.
template <class Real>
class Typical {
    using V = Vec<Real>;

public:
    Typical(Kept<Real> &kept, float share, int least_count)
        : kept_(kept), row_(kept.row()), weigh_(kept.weigh()), entropy_(entropy_of(kept)),
          mean_depth_(Real(entropy_.mean_depth)),
          goal_{least_count, ceil_share(share, entropy_.mass)}, scratch_(kept.take_scratch()) {}

    void apply() {
        // Usually most of a long row lies far below the mean, and need not be looked at again.
        Values<Real> values{};
        Tally tally{};
        if (const Real least = likely_floor(); exponent(least) + mean_depth_ < 0) {
            values = nearer_than(distance(least), kept_.values_from(least, scratch_.head),
                                 scratch_.head);
            tally = tally_of(values);
        }
        if (!suffices(tally)) values = kept_.values_from(-kLargest<Real>, scratch_.head);
        const V radius = splat(select_radius(values));
        kept_.keep_chosen(values, [&](V v) { return lanes_at_least(radius, distance(v)); });
    }

private:
    Real exponent(Real logit) const { return weigh_.exponent(splat(logit))[0]; }
    INFINIOP_INLINE V distance(V logits) const {
        return abs(weigh_.exponent(logits) + mean_depth_);
    }
    Real distance(Real logit) const { return distance(splat(logit))[0]; }

    Tally tally_of(Values<Real> values) const { return {values.size, mass_of(values, weigh_)}; }
    bool suffices(Tally tally) const {
        return tally.count >= goal_.count && tally.mass >= goal_.mass;
    }

    // A logit that very likely leaves beneath it half of the mass to be dropped, or less. The
    // top of the row gives up the rest. For a short row, it is the top.
    Real likely_floor() const {
        if (row_.size() < 4096) return row_.top();
        const PivotSample<Real> sample = row_.pivot_sample();
        const Tally rest = {0, (entropy_.mass - goal_.mass) / 2};
        return max(sample[sample.enclose(rest, weigh_).last], -kLargest<Real>);
    }

    [[gnu::noinline]] Values<Real> nearer_than(Real limit, Values<Real> values, Real *out) const {
        return pack(values, out, [&](V v) { return lanes_greater(splat(limit), distance(v)); });
    }

    // The least distance within which the values suffice, or else the greatest.
    Real select_radius(Values<Real> values) const {
        Tally before{};
        Real radius = 0;
        for (int round = 0; values.size > 0; ++round) {
            Real *out = scratch_.select.arrays[round % 2];
            const PivotSample<Real> sample(values.size,
                                           [&](int i) { return distance(values.data[i]); });
            const Real pivot = sample[sample.size() / 2];
            const Values<Real> nearer = nearer_than(pivot, values, out);
            const Tally with_nearer = before + tally_of(nearer);
            if (nearer.size > 0 && suffices(with_nearer)) {
                values = nearer;
                continue;
            }
            radius = pivot;
            const auto ties = [&](V v) { return mask_bits(distance(v) == pivot); };
            before = with_nearer + tally_of(pack(values, out, ties));
            if (suffices(before)) break;
            values =
                pack(values, out, [&](V v) { return lanes_greater(distance(v), splat(pivot)); });
        }
        return radius;
    }

    Kept<Real> &kept_;
    const Row<Real> &row_;
    Softmax<Real> weigh_;
    Entropy entropy_;
    Real mean_depth_;
    Tally goal_; // both have to be reached
    SearchScratch<Real> scratch_;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
