// Finds a rank within a RankRange, reading no more of the row than the answer needs.
//
// The drawn rank only grows with the row's total mass, so bounds on the total decide it whenever
// both give the same. The first bounds come from the group maxima, and the next from an estimate in
// floats. Only if those leave doubt, or most of the row matters anyway, is the total taken exactly.
#pragma once

#include "cpu/simd/sampling/head.h"
#include "cpu/simd/sampling/rank_range.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
class RankSearch {
public:
    // The range may narrow between searches, and what has been gathered is used again.
    RankSearch(const RankRange<Real> &range, float uniform, SearchScratch<Real> scratch)
        : range_(range), uniform_(uniform), scratch_(scratch), head_(scratch) {}

    // Call this before the first search. The row's top is finite.
    void start(const Row<Real> &row, const Softmax<Real> &weigh) {
        row_ = &row;
        head_.clear();
        reweigh(weigh);
    }

    // The nucleus must not be open.
    void reweigh(const Softmax<Real> &weigh) {
        head_.reweigh(weigh);
        total_ = 0;
        known_ = {};
    }
    const Softmax<Real> &weigh() const { return head_.weigh(); }

    // The ranks up to the first at which the running mass passes the uniform's share of the
    // range's.
    Prefix<Real> draw() { return find(false); }

    // The whole range.
    Prefix<Real> end() {
        if (!range_.nucleus.is_open()) return before(range_.cut);
        return known_ = find(true);
    }

    // The ranks before a cut.
    Prefix<Real> before(Cut<Real> cut) {
        if (known_.count == cut.count && known_.value >= cut.floor) return known_;
        gather_all(cut);
        const int count = min(count_before(cut), head_.all().count);
        if (known_.count != count || count == 0) known_ = head_.reaching({count, kAnyMass});
        return known_;
    }

    // The mass before a cut, which is often known without its last rank.
    Mass mass_before(Cut<Real> cut) {
        if (!drops_any(cut)) return total();
        gather_all(cut);
        return count_before(cut) >= head_.all().count ? head_.all().mass : before(cut).mass;
    }

private:
    // The first head holds nearly all the mass of a confident model's row, and is still quick to
    // sort.
    static constexpr int kFirstDepth = 56;

    struct Bounds {
        Mass least, most;
    };

    [[gnu::noinline]] Prefix<Real> find(bool wants_end) {
        wants_end_ = wants_end;
        const Nucleus<Real> &nucleus = range_.nucleus;
        const Cut<Real> whole = nucleus.is_open() ? nucleus.of : range_.cut;
        if (drops_any(whole)) {
            const Mass mass = mass_before(whole);
            settle({mass, mass});
        } else if (!settle_on_head()) {
            gather_deep(-kLargest<Real>);
            settle({total(), total()});
        }
        return found_;
    }

    Mass total() {
        if (head_.threshold() == -kLargest<Real>) return head_.all().mass;
        if (total_ == 0) total_ = row_->mass(weigh());
        return total_;
    }

    bool drops_any(Cut<Real> cut) const { return cut.drops_any_of(row_->size()); }

    bool head_covers(Cut<Real> cut) const {
        return head_.all().count >= cut.count || head_.threshold() <= cut.floor;
    }

    // The cut as a count, as far as the head shows it.
    int count_before(Cut<Real> cut) const {
        if (head_.threshold() > cut.floor) return cut.count;
        return min(cut.count, head_.count_from(cut.floor));
    }

    void gather(Real threshold) { head_.deepen(*row_, max(threshold, range_.cut.floor)); }

    void gather_all(Cut<Real> cut) {
        if (head_covers(cut)) return;
        if (row_->is_shallow(cut.count)) {
            head_.deepen(*row_, shallow_threshold(cut.count, cut.floor));
        } else if (cut.count < row_->size()) {
            const PivotSample<Real> sample = row_->pivot_sample();
            const int place = sample.enclose({row_->size() - cut.count, 0}, Ones<Real>{}).last;
            gather_deep(max(sample[place], cut.floor));
        }
        if (!head_covers(cut)) gather_deep(cut.floor);
    }

    // A long head is gathered in two parts that meet near the draw. Selecting it then weighs only
    // the end of a part, and not half of the head again.
    void gather_deep(Real threshold) {
        if (row_->size() > 4096 && row_->often_reaches(threshold)) {
            PivotSample<Real> sample = row_->pivot_sample();
            const int places = sample.count_from(threshold);
            if (places > sample.size() / 4)
                head_.deepen(*row_, sample.quantile(drawn_share(), places, weigh()));
        }
        head_.deepen(*row_, threshold);
    }

    // A value that `rank` tokens reach, and not many more; or else the floor.
    Real shallow_threshold(int rank, Real floor) const {
        if (!row_->is_shallow(rank)) return floor;
        const Values<Real> slots = row_->fold_maxima(rank, floor, scratch_.select.arrays[1]);
        const Goal goal = {rank, kAnyMass};
        return select({}, slots, slots.size, Ones<Real>{}, goal, scratch_.select).value;
    }

    double drawn_share() const { return double(uniform_) * range_.nucleus.share; }

    // Tries deeper and deeper heads, for an answer that depends on the whole row's mass.
    bool settle_on_head() {
        const Cut<Real> cut = range_.cut;
        if (head_.all().count == 0)
            gather(shallow_threshold(min(cut.count, kFirstDepth), cut.floor));
        if (head_.all().count == 0) return false;
        Bounds bounds = bounds_from_maxima();
        if (settle(bounds)) return true;
        if (!head_covers(cut) && row_->is_shallow(cut.count)) {
            gather_all(cut);
            bounds = bounds_from_maxima();
            if (settle(bounds)) return true;
        }
        if (head_covers(cut)) return settle(bounds_from_estimate()) || settle({total(), total()});

        // A long head has so many ranks that an estimate would often leave doubt.
        PivotSample<Real> sample = row_->pivot_sample();
        const double guess = max(double(bounds.least), sample.estimate_mass(weigh()));
        const double share = range_.nucleus.is_open() ? range_.nucleus.share : uniform_;
        const int place = place_past(sample, share, guess);
        if (place > sample.size() / (wants_end_ ? 2 : 5)) return false;

        bounds = wants_end_ && place > 1 ? Bounds{total(), total()} : bounds_from_estimate();
        if (settle(bounds)) return true;
        gather(sample[place_past(sample, share, double(bounds.least))]);
        return settle(bounds) || settle({total(), total()});
    }

    // A place in the sample that very likely lies past that share of the total, or past the cut.
    int place_past(const PivotSample<Real> &sample, double share, double total) const {
        const Tally rest = {row_->size() - range_.cut.count, to_mass((1 - share) * total)};
        return sample.enclose(rest, weigh()).last;
    }

    static Mass to_mass(double estimate) { return Mass(min(max(estimate, 0.0), 0x1p80)); }

    // Bounds on the mass of some of the row's tokens, from an estimate of their weights.
    Bounds around(double estimate) const {
        const double error = estimate * kEstimateError + row_->size() / 2 + 2;
        return {to_mass(estimate - error), to_mass(estimate + error)};
    }

    // A token after the head is at most its group's maximum, and at most the head's threshold.
    Bounds bounds_from_maxima() {
        if (total_ > 0 || head_.threshold() == -kLargest<Real>) return {total(), total()};
        const Tally head = head_.all();
        const Bounds maxima = around(row_->estimate_maxima_below(head_.threshold(), weigh()));
        const Mass by_group = kGroupSize * (maxima.most + (maxima.most >> 18) + row_->size() +
                                            head.count * head_.heaviest_after());
        const Mass by_count = (row_->size() - head.count) * head_.heaviest_after();
        return {head.mass + maxima.least, head.mass + min(by_group, by_count)};
    }

    Bounds bounds_from_estimate() {
        return total_ > 0 ? Bounds{total_, total_} : around(row_->estimate_mass(weigh()));
    }

    struct Extent {
        Bounds mass;
        int count; // 0 if the range ends somewhere after the head
    };

    // What the range holds, if it is a share of `total`.
    Extent extent_given(Mass total) {
        const Nucleus<Real> &nucleus = range_.nucleus;
        if (!nucleus.is_open()) return {{total, total}, 0};
        const Goal end = {count_before(range_.cut), ceil_share(nucleus.share, total)};
        if (!reaches(head_.all(), end) && !head_covers(range_.cut)) {
            const Mass least = drops_any(range_.cut) ? head_.all().mass : end.mass;
            return {{least, end.mass + head_.heaviest_after()}, 0};
        }
        // The end that a smaller total gave may serve again.
        const bool serves = last_end_.count > 0 && reaches(last_end_, end);
        if (!serves) last_end_ = head_.reaching(end);
        return {{last_end_.mass, last_end_.mass}, last_end_.count};
    }

    // Sets found_, and says whether the head decides it for every total within the bounds.
    bool settle(Bounds total) {
        last_end_ = {};
        const Extent fewest = extent_given(total.least), most = extent_given(total.most);
        if (wants_end_) {
            found_ = last_end_.count > 0 ? last_end_ : head_.reaching({1, kAnyMass});
            return most.count > 0 && most.count == fewest.count;
        }
        const Mass nearest = floor_share(uniform_, fewest.mass.least);
        const Mass furthest = floor_share(uniform_, most.mass.most);
        if (furthest >= head_.all().mass) return false;
        found_ = head_.reaching({kAnyCount, nearest + 1});
        return found_.mass > furthest;
    }

    const RankRange<Real> &range_;
    float uniform_; // below 1
    SearchScratch<Real> scratch_;
    const Row<Real> *row_ = nullptr;
    Head<Real> head_;
    Mass total_ = 0; // the row's, once it is known
    bool wants_end_ = false;
    Prefix<Real> known_{};    // the last end that was found, since the steps ask for it again
    Prefix<Real> last_end_{}; // of the nucleus, within one `settle`
    Prefix<Real> found_{};
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
