// Finds where values in descending order reach a count or a mass, without sorting them.
//
// As in Floyd and Rivest's selection, a sample gives a pivot just past the answer. A round packs
// the smaller side and weighs that alone; the answer then lies near its end, so the next keeps
// little. Only values move: the answer is "the n-th token with this value", whose id the row finds.
#pragma once

#include "cpu/simd/sampling/pivot_sample.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// A prefix of the ranks ends as soon as it has the goal's count or its mass.
using Goal = Tally;
constexpr int kAnyCount = INT32_MAX;
constexpr Mass kAnyMass = Mass(1) << 100;
INFINIOP_INLINE bool reaches(Tally tally, Goal goal) {
    return tally.count >= goal.count || tally.mass >= goal.mass;
}

// The first `count` ranks, the last of which is the `tie`-th token (from 1) that holds `value`.
template <class Real>
struct Prefix : Tally {
    Real value;
    int tie;
};

// Up to this many values are sorted outright.
constexpr int kSortable = 96;

// Each `select` below gives the shortest prefix that reaches the goal, or all that it was given if
// none does. `before` is what ranks ahead of that.

template <class Real>
Prefix<Real> select_tie(Tally before, Real value, Mass each, int ties, Goal goal) {
    int tie = min(ties, goal.count - before.count);
    const Mass missing = goal.mass - before.mass;
    if (missing > 0 && missing <= tie * each) tie = int((missing - 1) / each) + 1;
    return {before + Tally{tie, tie * each}, value, tie};
}

template <class Real, class Weigh>
Prefix<Real> select_sorted(Tally before, Values<Real> sorted, const Weigh &weigh, Goal goal) {
    const int most = min(sorted.size, goal.count - before.count);
    int taken = 0;
    const auto missing = int64_t(min<Mass>(goal.mass - before.mass, INT64_MAX));
    int64_t mass = 0;
    Real weights[kLanes<Real>];
    do {
        if (taken % kLanes<Real> == 0) store(weights, weigh(load(sorted.data + taken)));
        mass += mass_of_weight(weights[taken % kLanes<Real>]);
        ++taken;
    } while (mass < missing && taken < most);
    const Real value = sorted.data[taken - 1];
    int tie = 1;
    while (tie < taken && sorted.data[taken - 1 - tie] == value)
        ++tie;
    return {before + Tally{taken, mass}, value, tie};
}

// Two arrays, each as long as the values, for the rounds to alternate between.
template <class Real>
struct SelectScratch {
    Real *arrays[2];
};

// A pivot, and which side of it is expected to hold the answer and to be the smaller.
template <class Real>
struct Split {
    Real pivot;
    Direction side;
};

// `rest` is what the answer leaves beneath it. Falling back on the median keeps the time linear
// when the estimates are no good.
template <class Real, class Weigh>
Split<Real> choose_split(Values<Real> values, Tally rest, const Weigh &weigh, bool use_median) {
    const PivotSample<Real> sample(values.size, [&](int i) { return values.data[i]; });
    // A miss costs two more passes, and a wider margin a longer side. Short ones can take the risk.
    const auto span = sample.enclose(rest, weigh, values.size > 16384 ? 2 : 1);
    const bool no_estimate = span.first < 0 && span.last == sample.size();
    if (use_median || no_estimate) return {sample[sample.size() / 2], kAbove};
    if (span.first + span.last < sample.size()) return {sample[span.last], kAbove};
    return {sample[span.first], kBelow};
}

template <class Real>
Side<Real> side_of(Direction side, Values<Real> values, Real pivot, Real *out) {
    return side == kAbove ? side_of<kAbove>(values, pivot, out)
                          : side_of<kBelow>(values, pivot, out);
}

// `values` are finite, and have that mass in all.
template <class Real, class Weigh>
Prefix<Real> select(Tally before, Values<Real> values, Mass mass, const Weigh &weigh, Goal goal,
                    SelectScratch<Real> scratch) {
    int stalls = 0; // rounds in a row that have left nearly all
    for (int round = 0; values.size > kSortable; ++round) {
        const Tally all = {values.size, mass};
        const auto [pivot, expected] = choose_split(values, before + all - goal, weigh, stalls > 1);

        // Only the expected side is packed and weighed. The other follows by subtraction.
        Real *out = scratch.arrays[round % 2];
        const Side<Real> side = side_of(expected, values, pivot, out);
        const Tally packed = {side.values.size, mass_of(side.values, weigh)};
        const Mass each = weigh.mass(pivot);
        const Tally ties = {side.ties, side.ties * each};
        const Tally above = expected == kAbove ? packed : all - packed - ties;

        const Direction answer = above.count > 0 && reaches(before + above, goal) ? kAbove : kBelow;
        if (answer == kBelow) {
            const bool none_below = (above + ties).count == all.count;
            if (none_below || reaches(before + above + ties, goal))
                return select_tie(before + above, pivot, each, ties.count, goal);
            before = before + above + ties;
        }
        values = answer == expected ? side.values : side_of(answer, values, pivot, out).values;
        mass = (answer == kAbove ? above : all - above - ties).mass;
        stalls = stalls < 2 && values.size > all.count - all.count / 8 ? stalls + 1 : 0;
    }
    Real sorted[kSortable + kLanes<Real>];
    return select_sorted(before, sort_descending(values, sorted), weigh, goal);
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
