// Finds where the cumulative weight of values in descending order reaches a goal, without sorting.
//
// As in Floyd and Rivest's selection, a small sample gives two pivots that very likely enclose the
// answer. One pass weighs what lies above them and keeps what lies between, an eighth or so.
// Only values move: the answer is "the n-th token that holds this value", and the row finds its id.
#pragma once

#include "cpu/simd/compress.h"
#include "cpu/simd/sampling/weights.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Finite values. A vector of -inf follows them, so that loops need no tail.
template <class Real>
struct Values {
    static Values close(Real *begin, Real *end) {
        store(end, splat(-kInfinity<Real>));
        return {begin, int(end - begin)};
    }

    Real *data;
    int size;
};

struct Tally {
    int count;
    double mass;
};
INFINIOP_INLINE Tally operator+(Tally a, Tally b) { return {a.count + b.count, a.mass + b.mass}; }

// The first `count` ranks, the last of which is the `tie`-th token (from 1) that holds `value`.
template <class Real>
struct Prefix : Tally {
    Real value;
    int tie;
};

// Up to this many values are sorted outright, and up to kMaxSample make a sample.
constexpr int kSortable = 128, kMaxSample = 256;

// Counting the greater values takes size^2 / lanes steps, but none is a branch. `sorted` may be
// values.data itself.
template <class Real>
Values<Real> sort_descending(Values<Real> values, Real *sorted) {
    using V = Vec<Real>;
    Real copy[kMaxSample];
    LaneOf<MaskOf<V>> ranks[kMaxSample];
    for (int i = 0; i < values.size; i += kLanes<Real>) {
        const V v = load(values.data + i);
        MaskOf<V> greater{};
#pragma GCC unroll 4
        for (int j = 0; j < values.size; ++j)
            greater -= splat(values.data[j]) > v;
        store(copy + i, v);
        store(ranks + i, greater);
    }
    uint8_t placed[kMaxSample] = {}; // equal values share a rank, and line up after it
    for (int i = 0; i < values.size; ++i)
        sorted[ranks[i] + placed[ranks[i]]++] = copy[i];
    return Values<Real>::close(sorted, sorted + values.size);
}

// The shortest prefix that reaches `goal`, given that it ends among `count` tokens of one value.
template <class Real>
Prefix<Real> select_tie(Tally before, Real value, double weight, int count, double goal) {
    const double needed = __builtin_ceil((goal - before.mass) / weight);
    const int tie = int(min<double>(max(needed, 1.0), count));
    return {before + Tally{tie, tie * weight}, value, tie};
}

// The same among sorted values. If rounding has put the goal out of reach, it takes them all.
template <class Real, class Weigh>
Prefix<Real> select_sorted(Tally before, Values<Real> sorted, const Weigh &weigh, double goal) {
    int taken = 0;
    double mass = before.mass;
    Real weights[kLanes<Real>];
    do {
        if (taken % kLanes<Real> == 0) store(weights, weigh(load(sorted.data + taken)));
        mass += weights[taken++ % kLanes<Real>];
    } while (mass < goal && taken < sorted.size);
    const Real value = sorted.data[taken - 1];
    int tie = 1;
    while (tie < taken && sorted.data[taken - 1 - tie] == value)
        ++tie;
    return {{before.count + taken, mass}, value, tie};
}

template <class Real, class Weigh>
double mass_of(Values<Real> values, Weigh weigh) {
    if constexpr (std::is_same_v<Weigh, Ones<Real>>) return values.size;
    return sum_vectors<Real>(values.size, [&](int i) { return weigh(load(values.data + i)); });
}

// The values in (low, high). `out` may be values.data itself.
template <class Real>
Values<Real> keep_between(Values<Real> values, Real low, Real high, Real *out) {
    Real *end = out;
    for (int i = 0; i < values.size; i += kLanes<Real>) {
        const Vec<Real> v = load(values.data + i);
        end = compress(end, v, lanes_greater(v, splat(low)) & lanes_greater(splat(high), v));
    }
    return Values<Real>::close(out, end);
}

// Both ends are included.
template <class Real>
struct Band {
    Real low, high;
};

// A sorted sample of `size` values, which at(i) gives.
template <class Real>
class Sample {
public:
    template <class At>
    Sample(int size, At at) : population_(size) {
        // About sqrt(size), which balances sorting the sample against the next round's pass.
        const int wanted = min(max(int(__builtin_sqrtf(size)), 32), kMaxSample);
        const int count = min(wanted / kLanes<Real> * kLanes<Real>, size);
        // One from each stretch, at a scattered place, so that no period of the row matters.
        const uint64_t stretch = (uint64_t(size) << 16) / count;
        uint32_t state = size;
        for (int i = 0; i < count; ++i) {
            state = state * 1664525 + 1013904223; // Numerical Recipes' generator
            storage_[i] = at(int(((uint64_t(i) << 16 | state >> 16) * stretch) >> 32));
        }
        sorted_ = sort_descending(Values<Real>::close(storage_, storage_ + count), storage_);
    }
    Sample(const Sample &) = delete;

    Band<Real> median() const {
        return {sorted_.data[sorted_.size / 2], sorted_.data[sorted_.size / 2]};
    }

    // A band that very likely holds the value which has `mass_below` beneath it. Counting from
    // below is what makes this work: a few heavy tokens, which no sample sees, are all at the top.
    template <class Weigh>
    Band<Real> enclose(double mass_below, const Weigh &weigh) const {
        constexpr double kDeviations = 2.5; // each side misses about once in a hundred
        const int count = sorted_.size;
        Real weights[kMaxSample];
        for (int i = 0; i < count; i += kLanes<Real>)
            store(weights + i, weigh(load(sorted_.data + i)));

        Band<Real> band = {-kLargest<Real>, kLargest<Real>};
        const double goal = mass_below * count / population_, share = 1.0 / count;
        double sum = 0, squares = 0;
        for (int i = count - 1; i >= 0; --i) {
            const double weight = weights[i];
            sum += weight;
            squares += weight * weight;
            // The last term stands for tokens of about this weight that the sample missed.
            const double variance = squares - sum * sum * share + weight * weight;
            const double excess = sum - goal;
            if (excess * excess <= kDeviations * kDeviations * variance) continue;
            if (excess > 0) return {band.low, max(band.low, sorted_.data[i])};
            band.low = max(band.low, sorted_.data[i]);
        }
        return band;
    }

    // A band that holds most of the sample would gain little: ties fill it. Then their value alone
    // is the better pivot.
    Band<Real> narrow(Band<Real> band) const {
        int first = 0, last = sorted_.size - 1;
        while (first < last && sorted_.data[first] > band.high)
            ++first;
        while (first < last && sorted_.data[last] < band.low)
            --last;
        const Real middle = sorted_.data[(first + last) / 2];
        return 3 * (last - first) > 2 * sorted_.size ? Band<Real>{middle, middle} : band;
    }

private:
    int population_;
    Real storage_[kMaxSample + kLanes<Real>];
    Values<Real> sorted_;
};

template <class Real>
struct Sieved {
    Tally above;
    Values<Real> inside;
};

template <class Real, class Weigh>
Sieved<Real> sieve(Values<Real> values, Band<Real> band, Weigh weigh, Real *out) {
    using V = Vec<Real>;
    const V low = splat(band.low), high = splat(band.high);
    Real *end = out;
    MaskOf<V> count{};
    const double mass = sum_vectors<Real>(values.size, [&](int i) {
        const V v = load(values.data + i);
        end = compress(end, v, lanes_at_least(v, low) & ~lanes_greater(v, high));
        count -= v > high;
        return v > high ? weigh(v) : V{};
    });
    return {{int(reduce_sum(count)), mass}, Values<Real>::close(out, end)};
}

// Two arrays, each as long as the values, for the rounds of `select` to alternate between.
template <class Real>
struct SelectScratch {
    Real *arrays[2];
};

// The shortest prefix of `values`, which weigh `mass` in all, that reaches `goal`.
template <class Real, class Weigh>
Prefix<Real> select(Values<Real> values, double mass, const Weigh &weigh, double goal,
                    SelectScratch<Real> scratch) {
    Tally before{};
    bool stalled = false;
    for (int round = 0; values.size > kSortable; ++round) {
        const Sample<Real> sample(values.size, [&](int i) { return values.data[i]; });
        // Falling back on the median keeps the time linear when the estimates are no good.
        const Band<Real> band =
            stalled ? sample.median()
                    : sample.narrow(sample.enclose(before.mass + mass - goal, weigh));
        Real *out = scratch.arrays[round % 2];
        const auto [above, inside] = sieve(values, band, weigh, out);
        const bool tied = band.low == band.high;
        const Tally through = above + Tally{inside.size, tied ? inside.size * weigh(band.low)
                                                              : mass_of(inside, weigh)};

        const int size = values.size;
        if (above.count > 0 && goal <= before.mass + above.mass) {
            values = keep_between(values, band.high, kInfinity<Real>, out);
            mass = above.mass;
        } else if (through.count < size && goal > before.mass + through.mass) {
            values = keep_between(values, -kInfinity<Real>, band.low, out);
            mass = mass_of(values, weigh);
            before = before + through;
        } else if (tied) {
            return select_tie(before + above, band.low, weigh(band.low), inside.size, goal);
        } else {
            values = inside;
            mass = through.mass - above.mass;
            before = before + above;
        }
        stalled = !stalled && values.size > size - size / 8;
    }
    Real sorted[kSortable + kLanes<Real>];
    return select_sorted(before, sort_descending(values, sorted), weigh, goal);
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
