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
        return exact_mass(blocks_, weigh,
                          [&](int block, Real *out) { exponents(block, weigh, out); });
    }

    // The last estimate is kept, since the logprobs often want the draw's.
    Estimate estimate_mass(const Softmax<Real> &weigh) const {
        if (!(weigh == estimated_by_)) note_estimate(weigh, estimate(weigh));
        return estimate_;
    }

    PivotSample<Real> pivot_sample() const {
        return {size_, [this](int token) { return at(token); }};
    }

    // Whether the group maxima can tell where a rank lies.
    bool is_shallow(int rank) const { return rank <= groups() / 2; }

    // The share of the groups that hold `least` or more, going by 16 blocks spread over the row.
    double share_reaching(Real least) const {
        MaskOf<V> count{};
        for (int i = 0; i < 16; ++i)
            count -= load(maxima_ + blocks_ * i / 16 * kLanes<Real>) >= least;
        return reduce_sum(count) / double(kBlockSize);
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

    Estimate estimate_maxima_below(Real threshold, const Softmax<Real> weigh) const {
        const auto below = [=, maxima = maxima_](int block) {
            const V v = load(maxima + block * kLanes<Real>);
            return v < threshold ? v : splat(-kInfinity<Real>);
        };
        return estimated_mass(runs_of(blocks_), weigh, exponents_of(blocks_, weigh, below));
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

    void note_estimate(const Softmax<Real> &weigh, Estimate found) const {
        estimated_by_ = weigh;
        estimate_ = found;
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

    virtual Estimate estimate(Softmax<Real> weigh) const = 0;

    mutable Softmax<Real> estimated_by_;
    mutable Estimate estimate_{};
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

    INFINIOP_INLINE void exponents(int block, const Softmax<Real> &weigh, Real *out) const final {
        const auto *from = source().block_data(block, out);
        weigh.write_exponents(out, [=](int i) { return load(from + i * kLanes<Real>); });
    }

    Side<Real> gather(Real least, Real ceiling, Real *out, int room) const override {
        const V lower = splat(least), upper = splat(ceiling);
        const bool is_sparse = this->share_reaching(least) < 0.4;
        const bool is_full = least == -kLargest<Real> && this->share_reaching(ceiling) < 0.05;
        MaskOf<V> ties{};
        Real *end = out;
        constexpr uint32_t kAllLanes = (1 << kLanes<Real>)-1;
        const auto between = [&](V v)
                                 INFINIOP_INLINE_LAMBDA { return lanes_between(v, lower, upper); };
        const auto take = [&](V v) INFINIOP_INLINE_LAMBDA {
            end = compress(end, v, between(v));
            ties -= v == lower;
        };
        this->for_blocks_reaching(least, [&](int block) INFINIOP_INLINE_LAMBDA {
            alignas(V) Real buffer[kBlockSize];
            const auto *from = source().block_data(block, buffer);
            for (const auto *stop = from + kBlockSize; from != stop; from += 4 * kLanes<Real>) {
                const V a = in_register(load(from)), b = in_register(load(from + kLanes<Real>));
                const V c = in_register(load(from + 2 * kLanes<Real>));
                const V d = in_register(load(from + 3 * kLanes<Real>));
                if (is_sparse) {
                    // Seldom is more than one of a lane's four wanted, and then it is the greatest.
                    const V left = max(a, b), right = max(c, d);
                    const V second = max(min(left, right), max(min(a, b), min(c, d)));
                    if (!lanes_at_least(second, lower)) {
                        take(max(left, right));
                        continue;
                    }
                }
                if (is_full && (between(a) & between(b) & between(c) & between(d)) == kAllLanes) {
                    const V vectors[] = {a, b, c, d};
                    INFINIOP_UNROLL
                    for (int i = 0; i < 4; ++i, end += kLanes<Real>)
                        store(end, vectors[i]);
                    continue;
                }
                take(a), take(b), take(c), take(d);
            }
            return end - out > room;
        });
        return {Values<Real>::close(out, min(end, out + room)), least, int(reduce_sum(ties))};
    }

protected:
    ~RowOf() = default;

private:
    Estimate estimate(Softmax<Real> weigh) const override {
        return estimated_mass(this->blocks(), weigh,
                              [&](int block, Real *out)
                                  INFINIOP_INLINE_LAMBDA { exponents(block, weigh, out); });
    }

    const Source &source() const { return static_cast<const Source &>(*this); }
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
