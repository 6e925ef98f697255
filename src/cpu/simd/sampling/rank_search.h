// Finds a rank within a RankRange, reading no more of the row than the answer needs.
//
// The drawn rank only grows with the row's total mass, so bounds on the total decide it whenever
// both give the same. The first bounds come from the group maxima, and the next from an estimate in
// floats. Only if those leave doubt, or most of the row matters anyway, is the total taken exactly.
#pragma once

#include "cpu/simd/sampling/head.h"
#include "cpu/simd/sampling/rank_range.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

struct Bounds {
    Mass least, most;
};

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

    // On the whole row's mass, within a few millionths.
    Bounds bounds_from_estimate() {
        return knows_total() ? exactly(total()) : around(row_->estimate_mass(weigh()));
    }

private:
    // The first head holds nearly all the mass of a confident model's row, and is still quick to
    // sort.
    static constexpr int kFirstDepth = 56;

    static Bounds exactly(Mass mass) { return {mass, mass}; }

    [[gnu::noinline]] Prefix<Real> find(bool wants_end) {
        wants_end_ = wants_end;
        if (drops_any(whole())) {
            settle(exactly(mass_before(whole())));
        } else if (!settle_on_head() && !settle(exactly(total()))) {
            gather_deep(-kLargest<Real>);
            settle(exactly(total()));
        }
        return found_;
    }

    // What the range is, or is a share of.
    Cut<Real> whole() const { return range_.nucleus.is_open() ? range_.nucleus.of : range_.cut; }

    bool knows_total() const { return total_ > 0 || head_.threshold() == -kLargest<Real>; }

    Mass total() {
        if (total_ > 0) return total_;
        return total_ = knows_total() ? head_.all().mass : row_->mass(weigh());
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

    // A search within a long head weighs what lies between its answer and the nearer end. So such a
    // head is gathered in two parts, which meet near the draw or near the range's end.
    void gather_deep(Real threshold) {
        if (row_->size() > 4096 && row_->share_reaching(threshold) > 0.25) {
            PivotSample<Real> sample = row_->pivot_sample();
            const int length = sample.count_from(threshold);
            const int drawn = likely_place(sample, uniform_), end = likely_place(sample, 1);
            const auto cost = [&](int split) {
                const auto gap = [&](int place) {
                    return min(min(place, __builtin_abs(place - split)), max(length - place, 0));
                };
                return gap(drawn) + gap(end);
            };
            const int split = cost(drawn) <= cost(end) ? drawn : end;
            if (cost(split) + sample.size() / 12 < cost(0)) head_.deepen(*row_, sample[split]);
        }
        head_.deepen(*row_, threshold);
    }

    // The place in the sample at which the range's mass reaches a share.
    int likely_place(PivotSample<Real> &sample, float share) const {
        const auto quantile = [&](float part, Cut<Real> cut) {
            const int places = int(int64_t(cut.count) * sample.size() / row_->size());
            return sample.quantile(part, min(places, sample.count_from(cut.floor)), weigh());
        };
        return min(quantile(share, range_.cut), quantile(share * range_.nucleus.share, whole()));
    }

    // A value that `rank` tokens reach, and not many more; or else the floor.
    Real shallow_threshold(int rank, Real floor) const {
        if (!row_->is_shallow(rank)) return floor;
        const Values<Real> slots = row_->fold_maxima(rank, floor, scratch_.select.arrays[1]);
        const Goal goal = {rank, kAnyMass};
        return select({}, slots, slots.size, Ones<Real>{}, goal, scratch_.select).value;
    }

    // Tries deeper and deeper heads, for an answer that depends on the whole row's mass. It may
    // give up with a head that likely suffices once the total is exact.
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
        if (head_covers(cut)) return settle(bounds_from_estimate());
        const double drawn = double(bounds.least) * uniform_ * range_.nucleus.share;
        const bool is_likely_in_head = !wants_end_ && drawn < 0.85 * double(head_.all().mass);
        return (is_likely_in_head && settle(bounds_from_estimate())) ||
               settle_by_sample(bounds.least);
    }

    bool settle_by_sample(Mass least_total) {
        const Cut<Real> cut = range_.cut;
        const Nucleus<Real> &nucleus = range_.nucleus;
        PivotSample<Real> sample = row_->pivot_sample();
        double total = max(double(least_total), sample.estimate_mass(weigh()));
        // Places that likely enclose the end of a share of the total, or else the cut.
        const auto span_of = [&](double share, double deviations = 1.5) {
            const Tally rest = {row_->size() - cut.count, to_mass((1 - share) * total)};
            return sample.enclose(rest, weigh(), deviations);
        };
        const double last_share = nucleus.is_open() ? nucleus.share : uniform_;

        // Deep in a row the ranks lie so close that an estimate would often leave doubt.
        if (span_of(last_share).last > (wants_end_ ? 1 : sample.size() / 4)) {
            // Past the middle, gathering the rest takes less time than weighing the head twice.
            const int place = span_of(last_share, 3).last;
            gather_deep(place < sample.size() / 2 ? max(sample[place], cut.floor)
                                                  : -kLargest<Real>);
            return false;
        }
        const Bounds bounds = bounds_from_estimate();
        if (settle(bounds)) return true;
        total = double(bounds.least);

        // A head that stops short of the nucleus's end knows its mass to within one token, which
        // seldom matters if that is much lighter than the one drawn.
        if (nucleus.is_open() && !wants_end_ && !drops_any(cut)) {
            const Real edge = sample[max(span_of(nucleus.share).first, 0)];
            const Real drawn = sample[span_of(uniform_ * nucleus.share).last];
            if (weigh().mass(edge) < weigh().mass(drawn) / 2) {
                gather(edge);
                if (settle(bounds)) return true;
            }
        }
        gather(sample[span_of(last_share, 2).last]);
        return settle(bounds);
    }

    static Mass to_mass(double estimate) { return Mass(min(max(estimate, 0.0), 0x1p80)); }

    // Bounds on the mass of some of the row's tokens, from an estimate of their weights.
    Bounds around(Estimate estimate) const {
        const double error = estimate.mass * estimate.error + row_->size() / 2 + 2;
        return {to_mass(estimate.mass - error), to_mass(estimate.mass + error)};
    }

    // A token after the head is at most its group's maximum, and at most the head's threshold.
    Bounds bounds_from_maxima() {
        if (knows_total()) return exactly(total());
        const Tally head = head_.all();
        const Bounds maxima = around(row_->estimate_maxima_below(head_.threshold(), weigh()));
        const Mass by_group = kGroupSize * (maxima.most + (maxima.most >> 18) + row_->size() +
                                            head.count * head_.heaviest_after());
        const Mass by_count = (row_->size() - head.count) * head_.heaviest_after();
        return {head.mass + maxima.least, head.mass + min(by_group, by_count)};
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
        if (!serves && last_end_.count > kSortable && !wants_end_) // which spares a long search
            return {{last_end_.mass, end.mass + heaviest_below(weigh().mass(last_end_.value))}, 0};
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
