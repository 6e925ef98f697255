// The passes over a row of logits. The first reads it all and notes the maximum of each group of 16
// tokens: one lane of a block of 16 vectors. Later passes skip the blocks that cannot matter.
//
// The caller may rewrite the row between two passes, so none relies on another for its bounds.
#pragma once

#include "cpu/simd/sampling/pivot_sample.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

constexpr int kGroupSize = kRunLength;

// What the sampler sees, whatever the storage.
template <class Real>
class Row {
public:
    static constexpr int kBlockSize = kGroupSize * kLanes<Real>;

    Row(int size, Real *maxima)
        : size_(size), blocks_((size + kBlockSize - 1) / kBlockSize), maxima_(maxima) {}

    int size() const { return size_; }

    // Call this before any other pass. Returns the greatest logit, or NaN if there is one.
    virtual Real summarize() = 0;
    virtual Real at(int token) const = 0;
    // Writes kBlockSize values; those past the row's end are -inf.
    virtual void fetch(int block, Real *out) const = 0;
    virtual Side<Real> gather(Real threshold, Real *out) const = 0;
    // The id of the `tie`-th token that holds `value`.
    virtual int locate(Real value, int tie) const = 0;

    // The sum of the weights. The last is kept, since the logprobs often want the draw's.
    double mass(const Softmax<Real> &weigh) const {
        if (weigh == weighed_by_) return mass_;
        weighed_by_ = weigh;
        mass_ = weigh_all(weigh);
        return mass_;
    }

    PivotSample<Real> pivot_sample() const {
        return {size_, [this](int token) { return at(token); }};
    }

    // Whether the group maxima can tell where a rank lies.
    bool is_shallow(int rank) const { return rank <= groups() / 2; }

    // Folds the groups into 2 * rank slots, none below `floor`. For a shallow rank, the rank-th
    // greatest slot is about the row's 1.4 * rank-th value (2 ln 2), and never above its rank-th.
    Values<Real> fold_maxima(int rank, Real floor, Real *out) const {
        const int slots = (2 * rank + kLanes<Real> - 1) / kLanes<Real> * kLanes<Real>;
        for (int slot = 0; slot < slots; slot += kLanes<Real>) {
            Vec<Real> greatest = splat(floor);
            INFINIOP_UNROLL_BY(4)
            for (int group = slot, end = groups(); group < end; group += slots)
                greatest = max(greatest, load(maxima_ + group));
            store(out + slot, greatest);
        }
        return Values<Real>::close(out, out + slots);
    }

    double mass_of_maxima_below(Real threshold, Softmax<Real> weigh) const {
        return sum_vectors<Real>(groups(), [&](int i) {
            const Vec<Real> v = load(maxima_ + i);
            return v < threshold ? weigh(v) : Vec<Real>{};
        });
    }

    // Calls visit(block) on those with a value of `least` or more, until it returns true.
    template <class Visit>
    INFINIOP_INLINE void for_blocks_reaching(Real least, Visit visit) const {
        // Testing 64 blocks at a time trades a branch on each for one on each 64.
        for (int first = 0; first < blocks_; first += 64) {
            uint64_t hits = 0;
            INFINIOP_UNROLL_BY(8)
            for (int block = min(first + 64, blocks_) - 1; block >= first; --block)
                hits += hits +
                        (lanes_at_least(load(maxima_ + block * kLanes<Real>), splat(least)) != 0);
            for (; hits; hits &= hits - 1)
                if (visit(first + __builtin_ctzll(hits))) return;
        }
    }

protected:
    ~Row() = default;
    int groups() const { return blocks_ * kLanes<Real>; }

    int size_, blocks_;
    Real *maxima_;

private:
    virtual double weigh_all(Softmax<Real> weigh) const = 0;

    mutable Softmax<Real> weighed_by_;
    mutable double mass_ = 0;
};

// The passes, for a Source whose for_vectors(block, visit) gives the 16 vectors of a block.
template <class Source, class Real>
class RowOf : public Row<Real> {
    using V = Vec<Real>;

public:
    using Row<Real>::Row, Row<Real>::kBlockSize;

    void fetch(int block, Real *out) const override {
        for_vectors(block, [&](V v) {
            store(out, v);
            out += kLanes<Real>;
        });
    }

    Side<Real> gather(Real threshold, Real *out) const override {
        SideBuilder<kAbove, Real> side(threshold, out);
        this->for_blocks_reaching(threshold, [&](int block) {
            for_vectors(block, [&](V v) { side.add(v); });
            return false;
        });
        return side.finish();
    }

    int locate(Real value, int tie) const override {
        int token = 0;
        this->for_blocks_reaching(value, [&](int block) {
            MaskOf<V> equal{};
            for_vectors(block, [&](V v) { equal -= v == value; });
            const int count = int(reduce_sum(equal));
            if (count < tie) {
                tie -= count;
                return false;
            }
            int first = block * kBlockSize;
            for_vectors(block, [&](V v) {
                uint32_t lanes = lanes_at_least(v, splat(value)) & ~lanes_greater(v, splat(value));
                for (; lanes; lanes &= lanes - 1)
                    if (--tie == 0) token = first + __builtin_ctz(lanes);
                first += kLanes<Real>;
            });
            return true;
        });
        return token;
    }

protected:
    ~RowOf() = default;
    using Row<Real>::blocks_;

    bool holds_nan() const {
        MaskOf<V> found{};
        for (int block = 0; block < blocks_; ++block)
            for_vectors(block, [&](V v) { found |= v != v; });
        return reduce_sum(found) != 0;
    }

private:
    double weigh_all(Softmax<Real> weigh) const override {
        return weigh.is_scaled() ? add_up(weigh) : add_up([=](V v) { return weigh.unscaled(v); });
    }

    template <class Weigh>
    INFINIOP_INLINE double add_up(Weigh weigh) const {
        Vec<double> total{};
        for (int block = 0; block < blocks_; ++block) {
            V run{};
            for_vectors(block, [&](V v) { run = in_register(run + weigh(v)); });
            total += fold_to_double(run);
        }
        return reduce_sum(total);
    }

    template <class Visit>
    INFINIOP_INLINE void for_vectors(int block, Visit visit) const {
        static_cast<const Source &>(*this).for_vectors(block, visit);
    }
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
