// Arrays of logits without their ids, and the passes over them.
#pragma once

#include "cpu/simd/base/compress.h"
#include "cpu/simd/sampling/weights.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// A vector of -inf follows the values, so that loops need no tail.
template <class Real>
struct Values {
    static Values close(Real *begin, Real *end) {
        store(end, splat(-kInfinity<Real>));
        return {begin, int(end - begin)};
    }

    Real *data;
    int size;
};

// The values on one side of a pivot. Those equal to it are only counted, which makes ties cheap.
template <class Real>
struct Side {
    int count() const { return values.size + ties; }

    Values<Real> values;
    Real pivot;
    int ties;
};

// Packs the lanes of each vector that `choose` gives as bits. `out` may be where the values lie.
template <class Real, class Choose>
INFINIOP_INLINE Values<Real> pack(Values<Real> values, Real *out, Choose choose) {
    Real *end = out;
    const int whole = values.size & -kLanes<Real>;
    INFINIOP_UNROLL_BY(4)
    for (int i = 0; i < whole; i += kLanes<Real>) {
        const Vec<Real> v = load(values.data + i);
        end = compress(end, v, choose(v));
    }
    const Vec<Real> last = load(values.data + whole);
    end = compress(end, last, choose(last) & ((1u << (values.size - whole)) - 1));
    return Values<Real>::close(out, end);
}

enum Direction { kAbove, kBelow };

template <Direction kDirection, class Real>
Side<Real> side_of(Values<Real> values, Real pivot, Real *out) {
    using V = Vec<Real>;
    const V pivots = splat(pivot);
    MaskOf<V> ties{};
    const Values<Real> side = pack(values, out, [&](V v) {
        ties -= v == pivots;
        return kDirection == kAbove ? lanes_greater(v, pivots) : lanes_greater(pivots, v);
    });
    return {side, pivot, int(reduce_sum(ties))};
}

template <class Real>
[[gnu::noinline]] Mass mass_of(Values<Real> values, const Softmax<Real> &weigh) {
    const int vectors = (values.size + kLanes<Real> - 1) / kLanes<Real>;
    const auto logits = [data = values.data](int i) { return load(data + i * kLanes<Real>); };
    return exact_mass(runs_of(vectors), weigh, exponents_of(vectors, weigh, logits));
}
template <class Real>
Mass mass_of(Values<Real> values, Ones<Real>) {
    return values.size;
}

// How many are `least` or more.
template <class Real>
int count_from(Values<Real> values, Real least) {
    MaskOf<Vec<Real>> count{};
    for (int i = 0; i < values.size; i += kLanes<Real>)
        count -= load(values.data + i) >= least;
    return int(reduce_sum(count));
}

// Appends `count` copies of a value.
template <class Real>
Values<Real> append(Values<Real> values, Real value, int count) {
    Real *const end = values.data + values.size;
    for (int i = 0; i < count; i += kLanes<Real>)
        store(end + i, splat(value));
    return Values<Real>::close(values.data, end + count);
}

constexpr int kMaxSorted = 256;

// Counting the greater values takes size^2 / lanes steps, but none is a branch. `sorted` may be
// values.data itself.
template <class Real>
Values<Real> sort_descending(Values<Real> values, Real *sorted) {
    using V = Vec<Real>;
    constexpr int kStep = kLanes<Real>;
    Real copy[kMaxSorted + kStep];
    LaneOf<MaskOf<V>> ranks[kMaxSorted + kStep];
    for (int i = 0; i < values.size; i += 2 * kStep) {
        const V a = load(values.data + i), b = load(values.data + min(i + kStep, values.size));
        MaskOf<V> above_a{}, above_b{};
        INFINIOP_UNROLL_BY(4)
        for (int j = 0; j < values.size; ++j) {
            above_a -= splat(values.data[j]) > a;
            above_b -= splat(values.data[j]) > b;
        }
        store(copy + i, a);
        store(copy + i + kStep, b);
        store(ranks + i, above_a);
        store(ranks + i + kStep, above_b);
    }
    uint8_t placed[kMaxSorted] = {}; // equal values share a rank, and line up after it
    for (int i = 0; i < values.size; ++i) {
        sorted[ranks[i] + placed[ranks[i]]] = copy[i];
        ++placed[ranks[i]];
    }
    return Values<Real>::close(sorted, sorted + values.size);
}

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
