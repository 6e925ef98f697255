// The leading ranks of a row: all its tokens from some threshold up.
#pragma once

#include "cpu/simd/sampling/select.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
class Head {
public:
    explicit Head(SelectScratch<Real> scratch) : scratch_(scratch) {}

    // Changes the weights, and drops what lies below `floor`.
    void reweigh(const Softmax<Real> &weigh, Real floor) {
        weigh_ = weigh;
        if (side_.count() == 0) return;
        if (floor > threshold())
            drop_below(floor);
        else
            assign(side_);
    }

    void drop_below(Real floor) {
        if (side_.count() > 0 && floor > threshold())
            assign(side_of<kAbove>(side_.values, floor, side_.values.data));
    }

    void assign(Side<Real> side) {
        side_ = side;
        // A head is searched several times, so a short one is sorted once for all of them.
        if (side_.values.size <= kSortable) sort_descending(side_.values, side_.values.data);
        above_ = {side_.values.size, mass_of(side_.values, weigh_)};
        edge_weight_ = weigh_(threshold());
    }

    const Softmax<Real> &weigh() const { return weigh_; }
    Real threshold() const { return side_.pivot; }
    // The weight of a token at the threshold; none after the head weighs more.
    double edge_weight() const { return edge_weight_; }
    Tally all() const { return above_ + Tally{side_.ties, side_.ties * edge_weight_}; }

    // The shortest prefix that reaches the goal, or else the whole head, which must not be empty.
    Prefix<Real> reaching(Goal goal) const {
        if (above_.count == 0 || (side_.ties > 0 && !reaches(above_, goal)))
            return select_tie(above_, threshold(), edge_weight_, side_.ties, goal);
        if (above_.count <= kSortable) return select_sorted({}, side_.values, weigh_, goal);
        return select(side_.values, above_.mass, weigh_, goal, scratch_);
    }

private:
    Softmax<Real> weigh_;
    SelectScratch<Real> scratch_;
    Side<Real> side_{};
    Tally above_{};
    double edge_weight_ = 0;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
