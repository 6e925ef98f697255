// Decides which rank is drawn, reading no more of the row than the decision needs.
//
// The drawn rank only grows with the row's total weight. So the first attempt gathers a few leading
// ranks and bounds the total from the group maxima; if both bounds draw the same token, the rest of
// the row is never weighed. Failing that, it takes the exact total, and then a deeper head.
#pragma once

#include "cpu/sampling_kernels.h"
#include "cpu/simd/sampling/head.h"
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
    static constexpr int kFirstDepth = 56;

    struct Range {
        double least, most;
    };

    bool search() {
        // Infinite logits weigh the same as each other, and leave nothing to the others.
        if (floor_ == kInfinity<Real>) return settle_on_whole_row();
        if (rule_.top_p == 1 && (limited_ || rule_.uniform == 1))
            return gather_candidates(), settle({});

        gather(threshold_for_rank(min(rule_.top_k, kFirstDepth)));
        Range total = bound_total();
        if (settle(total)) return true;
        if (!complete_ && row_.is_shallow(rule_.top_k)) {
            gather_candidates();
            if (settle(total = bound_total())) return true;
        }

        // A head of most of the row would weigh it a second time, for little gain in selecting.
        Survey<Real> survey = row_.survey();
        const double guess = max(total.least, survey.estimate_mass(head_.weigh()));
        if (!complete_ && last_needed(survey, guess) > survey.size() * 2 / 3)
            return settle_on_whole_row();

        total.least = total.most = row_.mass(head_.weigh());
        if (settle(total)) return true;
        gather(survey[last_needed(survey, total.most)]);
        return settle(total) || settle_on_whole_row();
    }

    bool settle_on_whole_row() {
        gather(floor_);
        return settle({head_.all().mass, head_.all().mass});
    }

    void gather(Real threshold) {
        head_.assign(row_.gather(max(threshold, floor_), head_array_));
        complete_ = threshold <= floor_ || head_.all().count >= rule_.top_k;
    }

    void gather_candidates() {
        gather(threshold_for_rank(rule_.top_k));
        if (!complete_) gather(floor_);
    }

    // A value that `rank` tokens reach, and not many more: certainly if the rank is shallow, and
    // else very likely.
    Real threshold_for_rank(int rank) const {
        if (rank >= row_.size()) return floor_;
        if (row_.is_shallow(rank)) {
            const Values<Real> slots = row_.fold_maxima(rank, floor_, head_array_);
            return select(slots, slots.size, Ones<Real>{}, {rank, kAnyMass}, scratch_).value;
        }
        const Survey<Real> survey = row_.survey();
        return survey[survey.enclose({row_.size() - rank, 0}, Ones<Real>{}).last];
    }

    // A place in the survey that very likely lies past the last rank which matters.
    int last_needed(const Survey<Real> &survey, double total) const {
        const double share = rule_.top_p < 1 ? rule_.top_p : rule_.uniform;
        return survey.enclose({row_.size() - rule_.top_k, (1 - share) * total}, head_.weigh()).last;
    }

    // A token after the head is at most its group's maximum, and at most the head's threshold.
    Range bound_total() const {
        const Tally head = head_.all();
        const double maxima = row_.mass_of_maxima_below(head_.threshold(), head_.weigh());
        const double rest = min(kGroupSize * (maxima + head.count * head_.edge_weight()),
                                (row_.size() - head.count) * head_.edge_weight());
        return {head.mass + maxima, head.mass + max(maxima, rest)};
    }

    struct Kept {
        Range mass;
        int count; // 0 if the cut lies somewhere after the head
    };

    Kept kept_given(double total) const {
        const Goal goal = {rule_.top_k, rule_.top_p < 1 ? rule_.top_p * total : kAnyMass};
        const bool cut_in_head = reaches(head_.all(), goal);
        if (cut_in_head || complete_) {
            const Tally kept = cut_in_head ? head_.reaching(goal) : head_.all();
            return {{kept.mass, kept.mass}, kept.count};
        }
        if (rule_.top_p == 1) return {{total, total}, 0};
        return {{limited_ ? head_.all().mass : goal.mass, goal.mass + head_.edge_weight()}, 0};
    }

    // Sets drawn_, if the head decides it for every total in the range.
    bool settle(Range total) {
        if (head_.all().count == 0) return false;
        const Kept fewest = kept_given(total.least);
        const bool one_cut = total.most == total.least || fewest.count == rule_.top_k;
        const Kept most = one_cut ? fewest : kept_given(total.most);
        if (rule_.uniform == 1) {
            if (most.count == 0 || most.count != fewest.count) return false;
            drawn_ = head_.reaching({most.count, kAnyMass});
            return true;
        }
        const double nearest = rule_.uniform * fewest.mass.least;
        const double furthest = rule_.uniform * most.mass.most;
        if (most.count == 0 && furthest >= head_.all().mass) return false;
        // The count matters only when two searches have rounded the same sum differently.
        drawn_ = head_.reaching(
            {fewest.count ? fewest.count : kAnyCount, __builtin_nextafter(nearest, kAnyMass)});
        return nearest == furthest || drawn_.mass > furthest;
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
