// Finds a rank within a RankRange, reading no more of the row than the answer needs.
//
// The drawn rank only grows with the row's total mass. So the first attempt gathers a few leading
// ranks and bounds the total from the group maxima; if both bounds draw the same token, the rest of
// the row is never weighed. Failing that, it takes the exact total, and then a deeper head.
#pragma once

#include "cpu/simd/sampling/head.h"
#include "cpu/simd/sampling/rank_range.h"
#include "cpu/simd/sampling/row.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// Each array is as long as the row, and a vector more.
template <class Real>
struct SearchScratch {
    Real *head;
    SelectScratch<Real> select;
};

template <class Real>
class RankSearch {
public:
    // The range may narrow between searches, and what has been gathered is used again.
    RankSearch(const Row<Real> &row, const RankRange<Real> &range, SearchScratch<Real> scratch)
        : row_(row), range_(range), scratch_(scratch), head_(scratch.select) {}

    // Call this before the first search, and after the range's temperature or nucleus has changed.
    [[gnu::noinline]] void reweigh() {
        // exp(-x) is 0 in F64 past this, so a token that far below the top cannot be drawn.
        constexpr double kUnderflow = 745.1332191019411;
        least_weighed_ = least_within(range_.top, kUnderflow * range_.temperature);
        head_.reweigh(Softmax<Real>(range_.top, range_.temperature), least_weighed_);
        total_ = 0;
    }

    // The ranks up to the first at which the running mass passes `uniform` times the range's. For
    // 1, that is the whole range.
    [[gnu::noinline]] Prefix<Real> find(float uniform) {
        uniform_ = uniform;
        const Nucleus<Real> &nucleus = range_.nucleus;
        const bool of_a_part = nucleus.is_open() && nucleus.of.drops_any_of(row_.size());
        if (of_a_part && total_ == 0) total_ = mass_before(nucleus.of);
        head_.drop_below(least(range_.cut));

        if (of_a_part) {
            settle({total_, total_});
        } else if (!nucleus.is_open() && (is_cut() || wants_last())) {
            gather_all(range_.cut);
            settle({});
        } else if (range_.top == kInfinity<Real>) {
            // Infinite logits weigh the same as each other, and leave nothing to the others.
            settle_on_whole_row();
        } else if (!settle_on_head()) {
            settle_on_whole_row();
        }
        return found_;
    }

    // The whole row's mass, for a range that nothing narrows.
    double total() {
        if (total_ == 0) total_ = row_.mass(head_.weigh());
        return total_;
    }
    double weight_of(Real logit) const { return head_.weigh()(logit); }
    // The least logit that has any weight.
    Real least_weighed() const { return least_weighed_; }

private:
    // The first head holds nearly all the mass of a confident model's row, and is still quick to
    // sort.
    static constexpr int kFirstDepth = 56;

    struct Bounds {
        double least, most;
    };

    bool wants_last() const { return uniform_ == 1; }
    bool is_cut() const { return range_.cut.drops_any_of(row_.size()); }
    Real least(Cut<Real> cut) const { return max(least_weighed_, cut.floor); }

    bool head_covers(Cut<Real> cut) const {
        const int count = head_.all().count;
        return count >= cut.count || (count > 0 && head_.threshold() <= least(cut));
    }

    void gather(Real threshold, Cut<Real> cut) {
        head_.assign(row_.gather(max(threshold, least(cut)), scratch_.head));
    }

    void gather_all(Cut<Real> cut) {
        if (!head_covers(cut)) gather(threshold_for_rank(cut.count), cut);
        if (!head_covers(cut)) gather(least(cut), cut);
    }

    double mass_before(Cut<Real> cut) {
        head_.drop_below(least(cut)); // an earlier search may have gathered past a later floor
        gather_all(cut);
        if (head_.all().count < cut.count) return head_.all().mass;
        return head_.reaching({cut.count, kAnyMass}).mass;
    }

    // Tries deeper and deeper heads, for an answer that depends on the whole row's mass.
    bool settle_on_head() {
        const Cut<Real> cut = range_.cut;
        if (head_.all().count == 0) gather(threshold_for_rank(min(cut.count, kFirstDepth)), cut);
        Bounds bounds = total_ > 0 ? Bounds{total_, total_} : bound_total();
        if (settle(bounds)) return true;
        if (!head_covers(cut) && row_.is_shallow(cut.count)) {
            gather_all(cut);
            bounds = bound_total();
            if (settle(bounds)) return true;
        }

        // A head of most of the row would weigh it a second time, for little gain in selecting.
        PivotSample<Real> sample = row_.pivot_sample();
        const double guess = max(bounds.least, sample.estimate_mass(head_.weigh()));
        if (!head_covers(cut) && last_needed(sample, guess) > sample.size() * 2 / 3) return false;

        bounds = {total(), total()};
        if (settle(bounds)) return true;
        gather(sample[last_needed(sample, total())], cut);
        return settle(bounds);
    }

    void settle_on_whole_row() {
        gather(least(range_.cut), range_.cut);
        if (total_ == 0 && range_.cut.floor <= least_weighed_) total_ = head_.all().mass;
        settle({total(), total()});
    }

    // A value that `rank` tokens reach, and not many more: certainly if the rank is shallow, and
    // else very likely.
    Real threshold_for_rank(int rank) const {
        if (rank >= row_.size() || least_weighed_ == range_.top) return least_weighed_;
        if (row_.is_shallow(rank)) {
            const Values<Real> slots = row_.fold_maxima(rank, least_weighed_, scratch_.head);
            return select(slots, slots.size, Ones<Real>{}, {rank, kAnyMass}, scratch_.select).value;
        }
        const PivotSample<Real> sample = row_.pivot_sample();
        return sample[sample.enclose({row_.size() - rank, 0}, Ones<Real>{}).last];
    }

    // A place in the sample that very likely lies past the last rank which matters.
    int last_needed(const PivotSample<Real> &sample, double total) const {
        const double share = range_.nucleus.is_open() ? range_.nucleus.share : uniform_;
        const Tally rest = {row_.size() - range_.cut.count, (1 - share) * total};
        return sample.enclose(rest, head_.weigh()).last;
    }

    // A token after the head is at most its group's maximum, and at most the head's threshold.
    Bounds bound_total() const {
        const Tally head = head_.all();
        const double maxima = row_.mass_of_maxima_below(head_.threshold(), head_.weigh());
        const double rest = min(kGroupSize * (maxima + head.count * head_.edge_weight()),
                                (row_.size() - head.count) * head_.edge_weight());
        return {head.mass + maxima, head.mass + max(maxima, rest)};
    }

    struct Kept {
        Bounds mass;
        int count; // 0 if the range ends somewhere after the head
    };

    // What the range holds, if the nucleus is a share of `total`.
    Kept kept_given(double total) const {
        const Nucleus<Real> &nucleus = range_.nucleus;
        const Goal end = {range_.cut.count, nucleus.is_open() ? nucleus.share * total : kAnyMass};
        const bool ends_in_head = reaches(head_.all(), end);
        if (ends_in_head || head_covers(range_.cut)) {
            const Tally kept = ends_in_head ? head_.reaching(end) : head_.all();
            return {{kept.mass, kept.mass}, kept.count};
        }
        if (!nucleus.is_open()) return {{total, total}, 0};
        return {{is_cut() ? head_.all().mass : end.mass, end.mass + head_.edge_weight()}, 0};
    }

    // Sets found_, and says whether the head decides it for every total within the bounds.
    bool settle(Bounds total) {
        if (head_.all().count == 0) return false;
        const Kept fewest = kept_given(total.least);
        const bool one_end = total.most == total.least || fewest.count == range_.cut.count;
        const Kept most = one_end ? fewest : kept_given(total.most);
        if (wants_last()) {
            if (most.count == 0 || most.count != fewest.count) return false;
            found_ = head_.reaching({most.count, kAnyMass});
            return true;
        }
        const double nearest = uniform_ * fewest.mass.least;
        const double furthest = uniform_ * most.mass.most;
        if (most.count == 0 && furthest >= head_.all().mass) return false;
        // The count matters only when two searches have rounded the same sum differently.
        found_ = head_.reaching(
            {fewest.count ? fewest.count : kAnyCount, __builtin_nextafter(nearest, kAnyMass)});
        return nearest == furthest || found_.mass > furthest;
    }

    const Row<Real> &row_;
    const RankRange<Real> &range_;
    SearchScratch<Real> scratch_;
    Head<Real> head_;
    Real least_weighed_ = 0;
    double total_ = 0; // the mass that the nucleus is a share of, once it is known
    float uniform_ = 0;
    Prefix<Real> found_{};
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
