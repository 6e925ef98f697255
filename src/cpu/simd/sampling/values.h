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

enum Direction { kAbove, kBelow };

// Builds a Side at `out` from vectors. `out` may be where they are read from.
template <Direction kDirection, class Real>
class SideBuilder {
    using V = Vec<Real>;

public:
    SideBuilder(Real pivot, Real *out) : pivot_(splat(pivot)), begin_(out), end_(out) {}

    INFINIOP_INLINE void add(V v) {
        const uint32_t chosen =
            kDirection == kAbove ? lanes_greater(v, pivot_) : lanes_greater(pivot_, v);
        end_ = compress(end_, v, chosen);
        ties_ -= v == pivot_;
    }
    // `padding` lanes of -inf came last.
    INFINIOP_INLINE Side<Real> finish(int padding = 0) const {
        // The padding is not below a pivot of NaN or -inf, which only a rewritten row can give.
        Real *end = kDirection == kBelow ? end_ - min<ptrdiff_t>(padding, end_ - begin_) : end_;
        return {Values<Real>::close(begin_, end), pivot_[0], int(reduce_sum(ties_))};
    }

private:
    V pivot_;
    Real *begin_, *end_;
    MaskOf<V> ties_{};
};

template <Direction kDirection, class Real>
Side<Real> side_of(Values<Real> values, Real pivot, Real *out) {
    SideBuilder<kDirection, Real> side(pivot, out);
    INFINIOP_UNROLL_BY(4)
    for (int i = 0; i < values.size; i += kLanes<Real>)
        side.add(load(values.data + i));
    return side.finish(-values.size & (kLanes<Real> - 1));
}

template <class Real, class Weigh>
double mass_of(Values<Real> values, Weigh weigh) {
    if constexpr (std::is_same_v<Weigh, Ones<Real>>) return values.size;
    return sum_vectors<Real>(values.size, [&](int i) { return weigh(load(values.data + i)); });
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
