// What the steps of a draw have kept of a row, described without reading it.
#pragma once

#include "cpu/simd/base/vec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The least Real that is `distance` or less below `top`.
template <class Real>
Real least_within(Real top, double distance) {
    const Real bound = Real(max<double>(top - distance, -kLargest<Real>));
    if (top - double(bound) <= distance) return bound;
    if constexpr (sizeof(Real) == 4)
        return __builtin_nextafterf(bound, top);
    else
        return __builtin_nextafter(bound, top);
}

// Where a range ends: after `count` ranks, or before the first logit below `floor`.
template <class Real>
struct Cut {
    bool drops_any_of(int size) const { return count < size || floor > -kLargest<Real>; }

    int count;
    Real floor = -kLargest<Real>;
};

// Top-p's end: the fewest ranks that hold `share` of the mass before the cut `of`. Finding it can
// take a pass over the row, which a draw seldom needs, so it is left open for as long as possible.
template <class Real>
struct Nucleus {
    bool is_open() const { return share < 1; }

    float share = 1;
    Cut<Real> of = {};
};

// The ranks of a row, from the first to the earlier of the cut and the nucleus's end.
template <class Real>
struct RankRange {
    Cut<Real> cut;
    Nucleus<Real> nucleus = {};
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
