// The leading ranks of a row: the values above a threshold, then some number of tokens that hold
// the threshold itself. Those are only counted, which makes a row of ties cheap.
#pragma once

#include "cpu/simd/sampling/select.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
struct Leaders {
    int count() const { return above.size + ties; }

    Values<Real> above;
    Real threshold;
    int ties;
};

template <class Real>
class Head {
public:
    Head(const Softmax<Real> &weigh, SelectScratch<Real> scratch)
        : weigh_(weigh), scratch_(scratch) {}

    int count() const { return leaders_.count(); }
    double mass() const { return mass_above_ + leaders_.ties * weigh_(leaders_.threshold); }
    // No token after the head has a greater value.
    Real threshold() const { return leaders_.threshold; }
    const Softmax<Real> &weigh() const { return weigh_; }

    // Becomes the first `most` of `leaders`.
    void assign(Leaders<Real> leaders, int most) {
        leaders_ = leaders;
        sort_if_short();
        if (most < count()) {
            const Prefix<Real> last = at_rank(most);
            cut(last.value, last.tie);
        }
        mass_above_ = mass_of(leaders_.above, weigh_);
    }

    // The shortest prefix that weighs `goal` or more.
    Prefix<Real> reaching(double goal) const { return find(weigh_, mass_above_, goal); }
    // The first `rank` tokens. The prefix's mass means nothing.
    Prefix<Real> at_rank(int rank) const { return find(Ones<Real>{}, leaders_.above.size, rank); }

private:
    template <class Weigh>
    Prefix<Real> find(const Weigh &weigh, double mass_above, double goal) const {
        const Values<Real> above = leaders_.above;
        if (above.size == 0 || (leaders_.ties > 0 && goal > mass_above))
            return select_tie({above.size, mass_above}, threshold(), weigh(threshold()),
                              leaders_.ties, goal);
        if (sorted_) return select_sorted({}, above, weigh, goal);
        return select(above, mass_above, weigh, goal, scratch_);
    }

    void cut(Real threshold, int ties) {
        if (threshold > leaders_.threshold)
            leaders_.above =
                keep_between(leaders_.above, threshold, kInfinity<Real>, leaders_.above.data);
        leaders_.threshold = threshold;
        leaders_.ties = ties;
        if (!sorted_) sort_if_short();
    }

    // A head is searched up to four times, so a short one is sorted once for all of them.
    void sort_if_short() {
        sorted_ = leaders_.above.size <= kSortable;
        if (sorted_) sort_descending(leaders_.above, leaders_.above.data);
    }

    Softmax<Real> weigh_;
    SelectScratch<Real> scratch_;
    Leaders<Real> leaders_{};
    double mass_above_ = 0;
    bool sorted_ = false;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
