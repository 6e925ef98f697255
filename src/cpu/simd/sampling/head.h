// The leading ranks of a row: all its tokens from some threshold up. It grows downwards in parts,
// so no token is weighed twice, and a search within it looks at one part only.
#pragma once

#include "cpu/simd/sampling/row.h"
#include "cpu/simd/sampling/select.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

constexpr int kMostParts = 6;

// The values that an array of scratch needs beyond the row's: a gather may overrun by a block, and
// each part of a head is followed by a vector.
constexpr int kSpareValues = (kGroupSize + kMostParts + 2) * 16;

template <class Real>
struct SearchScratch {
    Real *head;
    SelectScratch<Real> select;
};

template <class Real>
class Head {
public:
    explicit Head(SearchScratch<Real> scratch) : scratch_(scratch) {}

    void clear() {
        size_ = 0;
        all_ = {};
    }

    void reweigh(const Softmax<Real> &weigh) {
        weigh_ = weigh;
        all_ = {};
        for (int i = 0; i < size_; ++i)
            admit(parts_[i]);
    }

    // Adds the row's tokens down to a finite threshold.
    void deepen(const Row<Real> &row, Real least) {
        if (!(least < threshold())) return;
        if (size_ == kMostParts) clear();
        Real *out = scratch_.head;
        if (size_ > 0) out = last().values.data + last().values.size + kLanes<Real>;
        const int room = row.size() - int(out - scratch_.head) + size_ * kLanes<Real>;
        if (room < 0) return; // The row has been rewritten.
        const Side<Real> side = row.gather(least, threshold(), out, room);
        // A head is searched several times, so a short part is sorted once for all of them.
        if (side.values.size <= kSortable) sort_descending(side.values, side.values.data);
        parts_[size_].side = side;
        admit(parts_[size_++]);
    }

    const Softmax<Real> &weigh() const { return weigh_; }
    Tally all() const { return all_; }
    Real threshold() const { return size_ > 0 ? last().pivot : kInfinity<Real>; }
    // No token after the head has more mass than this.
    Mass heaviest_after() const { return heaviest_below(parts_[size_ - 1].each); }

    // How many of its tokens are `least` or more.
    int count_from(Real least) const {
        int count = 0;
        for (int i = 0; i < size_; ++i) {
            const Side<Real> &side = parts_[i].side;
            if (side.pivot < least)
                return count + INFINIOP_ISA_NAMESPACE::count_from(side.values, least);
            count += side.count();
        }
        return count;
    }

    // The shortest prefix that reaches the goal, or else the whole head.
    Prefix<Real> reaching(Goal goal) const {
        goal.count = min(goal.count, all_.count);
        Tally before{};
        for (int i = 0; i < size_; ++i) {
            const auto &[side, mass, each] = parts_[i];
            const Tally above = before + Tally{side.values.size, mass};
            if (side.values.size > 0 && reaches(above, goal)) {
                if (side.values.size <= kSortable)
                    return select_sorted(before, side.values, weigh_, goal);
                return select(before, side.values, mass, weigh_, goal, scratch_.select);
            }
            before = above + Tally{side.ties, Mass(side.ties) * each};
            if (side.ties > 0 && reaches(before, goal))
                return select_tie(above, side.pivot, each, side.ties, goal);
        }
        return {{1, 1}, 0, 1}; // The row has been rewritten, and left the head empty.
    }

private:
    struct Part {
        Side<Real> side;
        Mass mass;    // of the side's values
        int64_t each; // of its ties
    };

    const Side<Real> &last() const { return parts_[size_ - 1].side; }

    void admit(Part &part) {
        part.mass = mass_of(part.side.values, weigh_);
        part.each = weigh_.mass(part.side.pivot);
        all_ = all_ + Tally{part.side.count(), part.mass + Mass(part.side.ties) * part.each};
    }

    Softmax<Real> weigh_;
    SearchScratch<Real> scratch_;
    Part parts_[kMostParts];
    int size_ = 0;
    Tally all_{};
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
