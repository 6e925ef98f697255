// Decides which rank is drawn, reading no more of the row than the decision needs.
//
// The drawn rank only grows with the row's total weight. So the first attempt gathers a few leading
// ranks and bounds the total from the group maxima; if both bounds draw the same token, the rest of
// the row is never weighed. Failing that, it takes the exact total, and then a deeper head.
#pragma once

#include "cpu/sampling_kernels.h"
#include "cpu/simd/sampling/row.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The least Real that is `distance` or less below `top`.
template <class Real>
Real least_within(Real top, double distance) {
    if (top == kInfinity<Real>) return top;
    const Real bound = Real(max<double>(top - distance, -kLargest<Real>));
    if (top - double(bound) <= distance) return bound;
    if constexpr (sizeof(Real) == 4)
        return __builtin_nextafterf(bound, top);
    else
        return __builtin_nextafter(bound, top);
}

template <class Real>
class Draw {
    using V = Vec<Real>;

public:
    // `top` is what row.summarise() gave. Each array is as long as the row, and a vector more.
    Draw(const Row<Real> &row, Real top, const DrawRule &rule, Real *head_array,
         SelectScratch<Real> scratch)
        : row_(row), rule_(rule), head_array_(head_array), scratch_(scratch),
          head_(Softmax<Real>(top, rule.temperature), scratch),
          floor_(least_within(top, kUnderflow * rule.temperature)),
          limited_(rule.top_k < row.size()) {}

    int token() {
        search();
        return row_.locate(drawn_.value, drawn_.tie);
    }

private:
    // exp(-x) is 0 in F64 past this, so a token that far below the top cannot be drawn.
    static constexpr double kUnderflow = 745.1332191019411;
    // Holds nearly all the weight of a confident model's row, and is still quick to sort.
    static constexpr int kFirstDepth = 64;

    struct Range {
        double least, most;
    };

    void search() {
        if (floor_ == kInfinity<Real>) {
            // The infinite logits weigh the same as each other, and the others nothing.
            const double total = gather(floor_) * head_.weigh()(floor_);
            settle({total, total});
            return;
        }
        if (rule_.top_p == 1 && (limited_ || rule_.uniform == 1)) {
            gather_candidates();
            settle({});
            return;
        }

        gather(threshold_for_rank(min(rule_.top_k, kFirstDepth)));
        Range total = bound_total();
        if (settle(total)) return;
        if (!complete_ && is_shallow(rule_.top_k)) {
            gather_candidates();
            if (settle(total = bound_total())) return;
        }

        total.least = total.most = row_.mass(head_.weigh());
        if (settle(total)) return;
        gather(threshold_for_mass(total.most));
        if (settle(total)) return;
        gather(floor_);
        settle(total);
    }

    // Makes the head all from `threshold` up that top-k allows. Returns how many it had to choose
    // from.
    int gather(Real threshold) {
        const Leaders<Real> leaders = row_.gather(max(threshold, floor_), head_array_);
        head_.assign(leaders, rule_.top_k);
        complete_ = threshold <= floor_ || leaders.count() >= rule_.top_k;
        return leaders.count();
    }

    void gather_candidates() {
        gather(threshold_for_rank(rule_.top_k));
        if (!complete_) gather(floor_);
    }

    // Whether the group maxima can tell where a rank lies.
    bool is_shallow(int rank) const { return rank <= row_.maxima().size / 2; }

    // A value that `rank` tokens reach, and not many more: certainly if the rank is shallow, and
    // else very likely.
    Real threshold_for_rank(int rank) const {
        if (rank >= row_.size()) return floor_;
        if (!is_shallow(rank)) return sample().enclose(row_.size() - rank, Ones<Real>{}).low;
        // Each of 2 * rank slots takes the maximum of some groups. The rank-th greatest slot is
        // then about the row's 1.4 * rank-th value (2 ln 2), and there is little to select from.
        const Values<Real> maxima = row_.maxima();
        const int slots = (2 * rank + kLanes<Real> - 1) / kLanes<Real> * kLanes<Real>;
        for (int slot = 0; slot < slots; slot += kLanes<Real>) {
            V greatest = splat(floor_);
            for (int i = slot; i < maxima.size; i += slots)
                greatest = max(greatest, load(maxima.data + i));
            store(head_array_ + slot, greatest);
        }
        const auto folded = Values<Real>::close(head_array_, head_array_ + slots);
        return select(folded, slots, Ones<Real>{}, rank, scratch_).value;
    }

    // A value that very likely lies past the last rank which matters, given the row's weight.
    Real threshold_for_mass(double total) const {
        const double share = rule_.top_p < 1 ? rule_.top_p : rule_.uniform;
        const Sample<Real> values = sample();
        return max(values.enclose((1 - share) * total, head_.weigh()).low,
                   values.enclose(row_.size() - rule_.top_k, Ones<Real>{}).low);
    }

    Sample<Real> sample() const {
        return Sample<Real>(row_.size(), [&](int token) { return row_.at(token); });
    }

    // A token after the head is at most its group's maximum, and at most the head's threshold.
    Range bound_total() const {
        const Values<Real> maxima = row_.maxima();
        const Softmax<Real> weigh = head_.weigh();
        const V threshold = splat(head_.threshold());
        MaskOf<V> reaching{};
        const double below = sum_vectors<Real>(maxima.size, [&](int i) {
            const V v = load(maxima.data + i);
            reaching -= v >= threshold;
            return v >= threshold ? V{} : weigh(v);
        });
        const double edge = weigh(head_.threshold());
        const double rest = min(kGroupSize * (below + reduce_sum(reaching) * edge),
                                (row_.size() - head_.count()) * edge);
        return {head_.mass() + below, head_.mass() + max(below, rest)};
    }

    struct Kept {
        Range mass;
        int count; // 0 if the cut lies somewhere after the head
    };

    Kept kept_given(double total) const {
        const double goal = rule_.top_p * total, mass = head_.mass();
        if (rule_.top_p < 1 && goal <= mass) {
            const Prefix<Real> cut = head_.reaching(goal);
            return {{cut.mass, cut.mass}, cut.count};
        }
        if (complete_) return {{mass, mass}, head_.count()};
        const double crossing = rule_.top_p < 1 ? head_.weigh()(head_.threshold()) : 0;
        return {{limited_ ? mass : goal, goal + crossing}, 0};
    }

    // Sets drawn_, if the head decides it for every total in the range.
    bool settle(Range total) {
        if (head_.count() == 0) return false;
        const Kept fewest = kept_given(total.least);
        const Kept most = total.most == total.least ? fewest : kept_given(total.most);
        if (rule_.uniform == 1) {
            if (most.count == 0 || most.count != fewest.count) return false;
            drawn_ = head_.at_rank(most.count);
            return true;
        }
        const double furthest = rule_.uniform * most.mass.most;
        if (most.count == 0 && furthest >= head_.mass()) return false;
        drawn_ = head_.reaching(__builtin_nextafter(rule_.uniform * fewest.mass.least, 1e300));
        if (fewest.mass.least != most.mass.most && drawn_.mass <= furthest) return false;
        // Two searches add the same weights in different orders, and may round differently.
        if (fewest.count > 0 && drawn_.count > fewest.count) drawn_ = head_.at_rank(fewest.count);
        return true;
    }

    const Row<Real> &row_;
    const DrawRule &rule_;
    Real *head_array_;
    SelectScratch<Real> scratch_;
    Head<Real> head_;
    Real floor_;            // the least value that can be drawn
    bool limited_;          // whether something other than top-p ends the candidates
    bool complete_ = false; // whether the head holds all the candidates
    Prefix<Real> drawn_{};
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
