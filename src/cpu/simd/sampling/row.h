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
    using V = Vec<Real>;

public:
    static constexpr int kBlockSize = kGroupSize * kLanes<Real>;

    Row(int size, Real *maxima)
        : size_(size), blocks_((size + kBlockSize - 1) / kBlockSize), maxima_(maxima) {}

    int size() const { return size_; }
    int blocks() const { return blocks_; }
    // The greatest logit, or NaN if there is one.
    Real top() const { return top_; }

    virtual Real at(int token) const = 0;
    // A block's values, where they lie or else in `buffer`. Those past the row's end are -inf.
    virtual const Real *fetch(int block, Real *buffer) const = 0;
    // Writes the clamped exponents of a block's values.
    virtual void exponents(int block, const Softmax<Real> &weigh, Real *out) const = 0;
    // The values from `least` up to, but not with, `ceiling`. It stops within a block after `room`.
    virtual Side<Real> gather(Real least, Real ceiling, Real *out, int room) const = 0;

    // The id of the `tie`-th token that holds `value`.
    int locate(Real value, int tie) const {
        int token = 0;
        for_blocks_reaching(value, [&](int block) {
            alignas(V) Real buffer[kBlockSize];
            const Real *values = fetch(block, buffer);
            MaskOf<V> equal{};
            INFINIOP_UNROLL_BY(16)
            for (int i = 0; i < kBlockSize; i += kLanes<Real>)
                equal -= load(values + i) == value;
            const int count = int(reduce_sum(equal));
            if (count < tie) {
                tie -= count;
                return false;
            }
            for (int i = 0; i < kBlockSize; i += kLanes<Real>) {
                const V v = load(values + i);
                uint32_t lanes = lanes_at_least(v, splat(value)) & ~lanes_greater(v, splat(value));
                for (; lanes; lanes &= lanes - 1)
                    if (--tie == 0) token = block * kBlockSize + i + __builtin_ctz(lanes);
            }
            return true;
        });
        return token;
    }

    [[gnu::noinline]] Mass mass(const Softmax<Real> &weigh) const {
        return exact_mass(blocks_ * kGroupSize, weigh, exponents_by(weigh));
    }

    // The last estimate is kept, since the logprobs often want the draw's.
    [[gnu::noinline]] double estimate_mass(const Softmax<Real> &weigh) const {
        if (weigh == estimated_by_) return estimate_;
        estimated_by_ = weigh;
        estimate_ = estimated_mass(blocks_ * kGroupSize, weigh, exponents_by(weigh));
        return estimate_;
    }

    PivotSample<Real> pivot_sample() const {
        return {size_, [this](int token) { return at(token); }};
    }

    // Whether the group maxima can tell where a rank lies.
    bool is_shallow(int rank) const { return rank <= groups() / 2; }

    // Whether a quarter of the groups, going by a few that are spread over the row, hold `least` or
    // more.
    bool often_reaches(Real least) const {
        MaskOf<V> count{};
        for (int i = 0; i < 8; ++i)
            count -= load(maxima_ + blocks_ * i / 8 * kLanes<Real>) >= least;
        return reduce_sum(count) >= 2 * kLanes<Real>;
    }

    // Folds the groups into 2 * rank slots, none below `floor`. For a shallow rank, the rank-th
    // greatest slot is about the row's 1.4 * rank-th value (2 ln 2), and never above its rank-th.
    Values<Real> fold_maxima(int rank, Real floor, Real *out) const {
        const int slots = (2 * rank + kLanes<Real> - 1) / kLanes<Real> * kLanes<Real>;
        for (int slot = 0; slot < slots; slot += kLanes<Real>) {
            V greatest = splat(floor);
            INFINIOP_UNROLL_BY(4)
            for (int group = slot, end = groups(); group < end; group += slots)
                greatest = max(greatest, load(maxima_ + group));
            store(out + slot, greatest);
        }
        return Values<Real>::close(out, out + slots);
    }

    double estimate_maxima_below(Real threshold, const Softmax<Real> weigh) const {
        return estimated_mass(blocks_, weigh, [&](int first, int count, Real *out) {
            for (int i = 0; i < count; ++i) {
                const V v = load(maxima_ + (first + i) * kLanes<Real>);
                store(out + i * kLanes<Real>,
                      weigh.clamped_exponent(v < threshold ? v : splat(-kInfinity<Real>)));
            }
        });
    }

    // Calls visit(block) on those with a value of `least` or more, until it returns true.
    template <class Visit>
    INFINIOP_INLINE void for_blocks_reaching(Real least, Visit visit) const {
        // Testing 64 blocks at a time trades a branch on each for one on each 64.
        for (int first = 0; first < blocks_; first += 64)
            for (uint64_t hits = blocks_reaching(least, first); hits; hits &= hits - 1)
                if (visit(first + __builtin_ctzll(hits))) return;
    }

    // Calls visit(values) on each block.
    template <class Visit>
    INFINIOP_INLINE void for_blocks(Visit visit) const {
        alignas(V) Real buffer[kBlockSize];
        for (int block = 0; block < blocks_; ++block)
            visit(fetch(block, buffer));
    }

protected:
    ~Row() = default;
    int groups() const { return blocks_ * kLanes<Real>; }

    bool holds_nan() const {
        MaskOf<V> found{};
        for_blocks([&](const Real *values) {
            for (int i = 0; i < kBlockSize; i += kLanes<Real>)
                found |= load(values + i) != load(values + i);
        });
        return reduce_sum(found) != 0;
    }

    int size_, blocks_;
    Real *maxima_;
    Real top_ = kNan<Real>;

private:
    // A bit for each of 64 blocks.
    [[gnu::noinline]] uint64_t blocks_reaching(Real least, int first) const {
        uint64_t hits = 0;
        INFINIOP_UNROLL_BY(8)
        for (int block = min(first + 64, blocks_) - 1; block >= first; --block)
            hits +=
                hits + (lanes_at_least(load(maxima_ + block * kLanes<Real>), splat(least)) != 0);
        return hits;
    }

    auto exponents_by(const Softmax<Real> &weigh) const {
        return [&, this](int first, int, Real *out) { exponents(first / kGroupSize, weigh, out); };
    }

    mutable Softmax<Real> estimated_by_;
    mutable double estimate_ = 0;
};

// The passes that are quicker for knowing the storage. Source::block_data(block, buffer) gives a
// block in a type that `load` takes.
template <class Source, class Real>
class RowOf : public Row<Real> {
    using V = Vec<Real>;

public:
    using Row<Real>::Row, Row<Real>::kBlockSize;

    const Real *fetch(int block, Real *buffer) const override {
        const auto *from = source().block_data(block, buffer);
        if constexpr (std::is_same_v<decltype(from), const Real *>) {
            return from;
        } else {
            INFINIOP_UNROLL_BY(16)
            for (int i = 0; i < kBlockSize; i += kLanes<Real>)
                store(buffer + i, load(from + i));
            return buffer;
        }
    }

    void exponents(int block, const Softmax<Real> &weigh, Real *out) const override {
        const auto *from = source().block_data(block, out);
        const Softmax<Real> local = weigh; // which the stores cannot reach
        INFINIOP_UNROLL_BY(16)
        for (int i = 0; i < kBlockSize; i += kLanes<Real>)
            store(out + i, local.clamped_exponent(load(from + i)));
    }

    Side<Real> gather(Real least, Real ceiling, Real *out, int room) const override {
        const V lower = splat(least), upper = splat(ceiling);
        MaskOf<V> ties{};
        Real *end = out;
        this->for_blocks_reaching(least, [&](int block) {
            alignas(V) Real buffer[kBlockSize];
            const auto *from = source().block_data(block, buffer);
            INFINIOP_UNROLL_BY(16)
            for (int i = 0; i < kBlockSize; i += kLanes<Real>) {
                const V v = in_register(load(from + i));
                end = compress(end, v, lanes_between(v, lower, upper));
                ties -= v == lower;
            }
            return end - out > room;
        });
        return {Values<Real>::close(out, min(end, out + room)), least, int(reduce_sum(ties))};
    }

protected:
    ~RowOf() = default;

private:
    const Source &source() const { return static_cast<const Source &>(*this); }
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
