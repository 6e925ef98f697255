// A small sorted sample of many values, and what it suggests about their ranks. It only ever picks
// pivots, so a wrong guess costs time and nothing else.
#pragma once

#include "cpu/simd/sampling/values.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
class PivotSample {
public:
    // Places in the sample, `first` above `last`. -1 and size() lie off its ends.
    struct Span {
        int first, last;
    };

    // Samples the `population` values that at(i) gives.
    template <class At>
    PivotSample(int population, At at) : population_(population) {
        // This many balance the sorting against the passes that a closer pivot shortens.
        const int wanted = min(max(int(__builtin_sqrtf(population)) / 2, 32), kMaxSorted);
        size_ = min(wanted / 16 * 16, population);
        // One from each stretch, at a scattered place, so that no period of the row matters.
        const uint64_t stretch = (uint64_t(population) << 16) / size_;
        uint32_t state = population;
        for (int i = 0; i < size_; ++i) {
            state = state * 1664525 + 1013904223; // Numerical Recipes' generator
            sorted_[i] = at(int(((uint64_t(i) << 16 | state >> 16) * stretch) >> 32));
        }
        sort_descending(values(), sorted_);
    }

    int size() const { return size_; }
    Real operator[](int place) const { return place < size_ ? sorted_[place] : -kInfinity<Real>; }

    double estimate_mass(const Softmax<Real> &weigh) {
        return double(mass_of(values(), weigh)) * population_ / size_;
    }

    // How many are `least` or more.
    int count_from(Real least) { return INFINIOP_ISA_NAMESPACE::count_from(values(), least); }

    // How many of the first `places` hold less than that share of their weight.
    int quantile(double share, int places, const Softmax<Real> &weigh) const {
        Real weights[kMaxSorted];
        weigh_all(weigh, weights);
        double missing = 0;
        for (int i = 0; i < places; ++i)
            missing += share * weights[i];
        int place = 0;
        for (; place < places && missing > weights[place]; ++place)
            missing -= weights[place];
        return place;
    }

    // Very likely encloses the highest value that leaves at most `rest` beneath it, by count or by
    // mass. Working from below is what makes this hold: the few heavy tokens, which no sample
    // sees, are all at the top.
    // At two deviations, each end is wrong about once in forty.
    template <class Weigh>
    Span enclose(Tally rest, const Weigh &weigh, double deviations = 2) const {
        const Span by_count = enclose(double(rest.count), Ones<Real>{}, deviations),
                   by_mass = enclose(double(rest.mass), weigh, deviations);
        return {min(by_count.first, by_mass.first), min(by_count.last, by_mass.last)};
    }

private:
    Values<Real> values() { return Values<Real>::close(sorted_, sorted_ + size_); }

    template <class Weigh>
    void weigh_all(const Weigh &weigh, Real *weights) const {
        for (int i = 0; i < size_; i += kLanes<Real>)
            store(weights + i, weigh(load(sorted_ + i)));
    }

    template <class Weigh>
    Span enclose(double rest, const Weigh &weigh, double deviations) const {
        Span span = {size_ - 1, size_};
        if (!(rest > 0)) return span;
        Real weights[kMaxSorted];
        weigh_all(weigh, weights);

        const double goal = rest * size_ / population_, share = 1.0 / size_;
        double sum = 0, squares = 0;
        for (; span.first >= 0; --span.first) {
            const double weight = weights[span.first];
            sum += weight;
            squares += weight * weight;
            // The last term stands for tokens of about this weight that the sample missed.
            const double variance = squares - sum * sum * share + weight * weight;
            const double excess = sum - goal;
            if (excess * excess <= deviations * deviations * variance) continue;
            if (excess > 0) break;
            span.last = span.first;
        }
        return span;
    }

    int population_, size_;
    Real sorted_[kMaxSorted + kLanes<Real>];
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
