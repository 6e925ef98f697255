// Decides which rank is drawn, reading no more of the row than the decision needs.
//
// The drawn rank only grows with the row's total weight. So the first attempt gathers a few leading
// ranks and bounds the total from the group maxima; if both bounds draw the same token, the rest of
// the row is never weighed. Failing that, it takes the exact total, and then a deeper head.
#pragma once

#include "cpu/simd/sampling/distribution.h"
#include "cpu/simd/sampling/head.h"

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

// Each array is as long as the row, and a vector more.
template <class Real>
struct DrawScratch {
    Real *head;
    SelectScratch<Real> select;
};

template <class Real>
class Draw {
public:
    // `top` is what row.summarise() gave.
    Draw(const Row<Real> &row, Real top, const DrawRule &rule, DrawScratch<Real> scratch)
        : row_(row), top_(top), rule_(rule), scratch_(scratch), head_(scratch.select) {}

    int token() {
        if (rule_.top_k == 1 || rule_.uniform == 0) return row_.locate(top_, 1);
        prepare();
        search(rule_.uniform == 1);
        return row_.locate(found_.value, found_.tie);
    }

    // Asking for this after the token does not change the token.
    Distribution<Real> distribution() {
        if (rule_.top_k == 1) return {top_, 1, 1, 1, top_, row_.locate(top_, 1)};
        const int drawn = found_.count;
        prepare();
        if (rule_.top_p == 1 && !limited() && top_ != kInfinity<Real>)
            return {top_, rule_.temperature, exact_total(), row_.size(), floor_, row_.size()};
        search(true);
        // If rounding put the two cuts apart, the drawn token still has to be inside.
        if (found_.count < drawn) {
            rule_.top_k = drawn, rule_.top_p = 1;
            found_ = {}, complete_ = false;
            return distribution();
        }
        return {top_,         rule_.temperature, found_.mass / head_.weigh()(top_),
                found_.count, found_.value,      row_.locate(found_.value, found_.tie)};
    }

private:
    // exp(-x) is 0 in F64 past this, so a token that far below the top cannot be drawn.
    static constexpr double kUnderflow = 745.1332191019411;
    // Holds nearly all the weight of a confident model's row, and is still quick to sort.
    static constexpr int kFirstDepth = 56;

    struct Range {
        double least, most;
    };

    // Readies the weights and floors. llama.cpp cuts at temperature 1 and draws at another; once
    // its cut is known, that is a top-k.
    void prepare() {
        if (prepared_) return;
        prepared_ = true;
        const bool cuts_first = rule_.order == INFINIOP_SAMPLE_ORDER_LLAMA_CPP;
        if (rule_.min_p > 0) {
            const double temperature = cuts_first ? 1 : rule_.temperature;
            min_p_floor_ = least_within(top_, -__builtin_log(rule_.min_p) * temperature);
        }
        if (cuts_first && rule_.top_p < 1 && rule_.temperature != 1) {
            weigh_at(1);
            search(true);
            rule_.top_k = found_.count, rule_.top_p = 1;
            complete_ = true;
        }
        weigh_at(rule_.temperature);
    }

    void weigh_at(float temperature) {
        floor_ = least_within(top_, kUnderflow * temperature);
        head_.reweigh(Softmax<Real>(top_, temperature), floor_);
        total_ = 0;
    }

    // Whether something other than top-p ends the candidates.
    bool limited() const { return rule_.top_k < row_.size() || rule_.min_p > 0; }
    Real least_candidate() const { return max(floor_, min_p_floor_); }

    // Sets found_ to the last rank that is kept, or else to the drawn one.
    bool search(bool for_last) {
        for_last_ = for_last;
        const bool min_p_first = rule_.order == INFINIOP_SAMPLE_ORDER_VLLM && rule_.min_p > 0;
        const bool renormalised = rule_.order != INFINIOP_SAMPLE_ORDER_JOINT &&
                                  (rule_.top_k < row_.size() || min_p_first);
        if (rule_.top_p == 1 && (limited() || for_last)) {
            gather_candidates(least_candidate());
            return settle({});
        }
        if (rule_.top_p < 1 && renormalised) {
            // Top-p is a share of what top-k left, which may be more than min-p leaves after it.
            if (total_ == 0) {
                gather_candidates(min_p_first ? least_candidate() : floor_);
                total_ = kept_given(kAnyMass).mass.most;
                if (head_.threshold() < min_p_floor_) head_.reweigh(head_.weigh(), min_p_floor_);
            }
            return settle({total_, total_});
        }
        // Infinite logits weigh the same as each other, and leave nothing to the others.
        if (top_ == kInfinity<Real>) return settle_on_whole_row();
        return search_with_row_total();
    }

    bool search_with_row_total() {
        if (head_.all().count == 0)
            gather(threshold_for_rank(min(rule_.top_k, kFirstDepth)), least_candidate());
        Range total = total_ > 0 ? Range{total_, total_} : bound_total();
        if (settle(total)) return true;
        if (!complete_ && row_.is_shallow(rule_.top_k)) {
            gather_candidates(least_candidate());
            if (settle(total = bound_total())) return true;
        }

        // A head of most of the row would weigh it a second time, for little gain in selecting.
        Survey<Real> survey = row_.survey();
        const double guess = max(total.least, survey.estimate_mass(head_.weigh()));
        if (!complete_ && last_needed(survey, guess) > survey.size() * 2 / 3)
            return settle_on_whole_row();

        total.least = total.most = exact_total();
        if (settle(total)) return true;
        gather(survey[last_needed(survey, total_)], least_candidate());
        return settle(total) || settle_on_whole_row();
    }

    bool settle_on_whole_row() {
        gather(least_candidate(), least_candidate());
        if (total_ == 0 && min_p_floor_ <= floor_) total_ = head_.all().mass;
        return settle({exact_total(), exact_total()});
    }

    double exact_total() { return total_ > 0 ? total_ : total_ = row_.mass(head_.weigh()); }

    // Values below `least` are not candidates.
    void gather(Real threshold, Real least) {
        head_.assign(row_.gather(max(threshold, least), scratch_.head));
        complete_ = threshold <= least || head_.all().count >= rule_.top_k;
    }

    void gather_candidates(Real least) {
        if (!complete_) gather(threshold_for_rank(rule_.top_k), least);
        if (!complete_) gather(least, least);
    }

    // A value that `rank` tokens reach, and not many more: certainly if the rank is shallow, and
    // else very likely.
    Real threshold_for_rank(int rank) const {
        if (rank >= row_.size() || floor_ == top_) return floor_;
        if (row_.is_shallow(rank)) {
            const Values<Real> slots = row_.fold_maxima(rank, floor_, scratch_.head);
            return select(slots, slots.size, Ones<Real>{}, {rank, kAnyMass}, scratch_.select).value;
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

    // `total` is what top-p takes its share of.
    Kept kept_given(double total) const {
        const Goal goal = {rule_.top_k, rule_.top_p < 1 ? rule_.top_p * total : kAnyMass};
        const bool cut_in_head = reaches(head_.all(), goal);
        if (cut_in_head || complete_) {
            const Tally kept = cut_in_head ? head_.reaching(goal) : head_.all();
            return {{kept.mass, kept.mass}, kept.count};
        }
        if (rule_.top_p == 1) return {{total, total}, 0};
        return {{limited() ? head_.all().mass : goal.mass, goal.mass + head_.edge_weight()}, 0};
    }

    // Sets found_, if the head decides it for every total in the range.
    bool settle(Range total) {
        if (head_.all().count == 0) return false;
        const Kept fewest = kept_given(total.least);
        const bool one_cut = total.most == total.least || fewest.count == rule_.top_k;
        const Kept most = one_cut ? fewest : kept_given(total.most);
        if (for_last_) {
            if (most.count == 0 || most.count != fewest.count) return false;
            found_ = head_.reaching({most.count, kAnyMass});
            return true;
        }
        const double nearest = rule_.uniform * fewest.mass.least;
        const double furthest = rule_.uniform * most.mass.most;
        if (most.count == 0 && furthest >= head_.all().mass) return false;
        // The count matters only when two searches have rounded the same sum differently.
        found_ = head_.reaching(
            {fewest.count ? fewest.count : kAnyCount, __builtin_nextafter(nearest, kAnyMass)});
        return nearest == furthest || found_.mass > furthest;
    }

    const Row<Real> &row_;
    Real top_;
    DrawRule rule_;
    DrawScratch<Real> scratch_;
    Head<Real> head_;
    Real floor_ = 0; // the least value that has any weight
    Real min_p_floor_ = -kInfinity<Real>;
    double total_ = 0; // what top-p takes its share of, once it is known
    bool prepared_ = false;
    bool for_last_ = false;
    bool complete_ = false; // whether the head holds all the candidates
    Prefix<Real> found_{};
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
