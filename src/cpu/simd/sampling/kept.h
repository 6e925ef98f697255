// The tokens that the steps of a draw have kept so far: always consecutive ranks of a row.
//
// Most steps only move the lower end, which is noted in a RankRange and found when it is needed.
// For a step that moves the upper end, or that needs sums over just the kept tokens, their values
// are packed into a row of their own, the pool. It has no ids: those are found in the first row.
#pragma once

#include "cpu/simd/sampling/distribution.h"
#include "cpu/simd/sampling/rank_search.h"
#include "cpu/simd/sampling/stored_row.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
struct KeptScratch {
    SearchScratch<Real> search;
    Real *pool, *pool_maxima;
};

template <class Real>
class Kept {
public:
    // `uniform` is what `draw` will use.
    Kept(float uniform, KeptScratch<Real> scratch)
        : uniform_(uniform), scratch_(scratch.search), pool_(scratch.pool, scratch.pool_maxima),
          search_(range_, uniform < 1 ? uniform : 0, scratch.search) {}

    // Starts with all of a row's tokens that are not -inf, of which there is at least one.
    void start(const Row<Real> &row, float temperature = 1) {
        origin_ = &row;
        temperature_ = temperature;
        skipped_ = 0;
        if (!is_infinite()) return use(row);
        // Infinite logits weigh the same as each other, and leave nothing to the others.
        const int count = row.gather(row.top(), row.top(), pool_.data(), 0).ties;
        replace(append<Real>({pool_.data(), 0}, 0, count));
    }

    Real top() const { return row_->top(); }
    float temperature() const { return temperature_; }
    const Softmax<Real> &weigh() const { return search_.weigh(); }
    bool is_single() const { return range_.cut.count == 1; }
    // For a step's own use. Asking for it forgets what searches have gathered.
    SearchScratch<Real> take_scratch() {
        search_.start(*row_, weigh());
        return scratch_;
    }

    // The sum of the masses.
    Mass mass() {
        close_nucleus();
        return search_.mass_before(range_.cut);
    }

    // Bounds on it, which for a whole row take less time.
    Bounds estimate_mass() {
        if (!is_narrowed()) return search_.bounds_from_estimate();
        const Mass exact = mass();
        return {exact, exact};
    }

    // The first `count` of the kept ranks, or as many of them as are `floor` or more. The floor is
    // not above the top.
    Prefix<Real> first(int count, Real floor = -kLargest<Real>) {
        close_nucleus();
        return search_.before({min(count, range_.cut.count), max(floor, range_.cut.floor)});
    }

    // The logits of the first `count` kept ranks, in order. `count` is at most kMaxSorted.
    Values<Real> leading(int count) {
        Values<Real> values = values_to(first(count), kInfinity<Real>, scratch_.select.arrays[0]);
        values = Values<Real>::close(values.data, values.data + min(values.size, count));
        return sort_descending(values, values.data);
    }

    // A row that holds the kept logits, and otherwise only -inf.
    const Row<Real> &row() {
        if (is_narrowed()) replace(values_to(first(kAnyCount), kInfinity<Real>, pool_.data()));
        return *row_;
    }

    // With `ties`, the next three keep every token that ties with the last one too.

    void keep_first(int count, bool ties) {
        if (ties && count < range_.cut.count)
            range_.cut.floor = first(count).value;
        else
            range_.cut.count = min(range_.cut.count, count);
    }

    void keep_from(Real floor, int least_count, bool ties) {
        if (least_count > 1 && first(least_count).value < floor)
            return keep_first(least_count, ties);
        range_.cut.floor = max(range_.cut.floor, floor);
    }

    void keep_nucleus(float share, int least_count, bool ties) {
        if (share == 0) return keep_first(max(least_count, 1), ties);
        close_nucleus();
        range_.nucleus = {share, range_.cut};
        if (least_count <= 1 && !ties) return;
        const int count = search_.end().count;
        range_.nucleus = {};
        keep_first(max(count, least_count), ties);
    }

    // Drops the ranks before the last of `ahead` or, with `ties`, before those that tie with it.
    void drop_before(Prefix<Real> ahead, bool ties) {
        const int staying = ties ? ahead.tie : 1;
        const Prefix<Real> last = is_narrowed() ? first(kAnyCount) : kEveryRank;
        const Values<Real> rest = values_to(last, ahead.value, pool_.data());
        skipped_ = ahead.tie - staying;
        skipped_value_ = ahead.value;
        replace(append(rest, ahead.value, min(staying, origin_->size() - rest.size)));
    }

    // Keeps those of the values that `choose` gives as bits: all of any that tie, or none.
    template <class Choose>
    void keep_chosen(Values<Real> values, Choose choose) {
        replace(pack(values, pool_.data(), choose));
    }

    // The kept logits from `least` up, in no order.
    Values<Real> values_from(Real least, Real *out) {
        row();
        return values_to({{}, least, kAnyCount}, kInfinity<Real>, out);
    }

    void scale(float temperature) {
        if (temperature == 0) return keep_first(1, false);
        if (temperature == 1) return;
        close_nucleus();
        temperature_ = temperature;
        search_.reweigh(softmax());
    }

    int draw() {
        if (is_single() || uniform_ == 0) return locate(top(), 1);
        // exp(-x) is 0 in F64 past this, so a token that far below the top cannot be drawn.
        constexpr double kUnderflow = 745.1332191019411;
        const Prefix<Real> drawn =
            uniform_ < 1 ? search_.draw()
                         : first(kAnyCount, least_within(top(), kUnderflow * temperature_));
        return locate(drawn.value, drawn.tie);
    }

    // With `estimated`, the mass of a row that nothing has narrowed may be an estimate.
    Distribution<Real> distribution(bool estimated = false) {
        const Place<Real> best = {logit_of(top()), ties_before(top()) ? locate(top(), 1) : 0};
        if (row_ == origin_ && !is_narrowed()) {
            const double whole = estimated ? row_->estimate_mass(weigh()).mass : double(mass());
            return {*row_, best, {-kLargest<Real>, row_->size()}, temperature_, whole / unit()};
        }
        const Prefix<Real> last =
            is_single() ? Prefix<Real>{{1, Mass(int64_t(unit()))}, top(), 1} : first(kAnyCount);
        const Place<Real> worst = {logit_of(last.value), locate(last.value, last.tie)};
        return {*origin_, best, worst, temperature_, double(last.mass) / unit()};
    }

    double unit() const { return unit_for(origin_->size()); }

private:
    static constexpr Prefix<Real> kEveryRank = {{}, -kLargest<Real>, kAnyCount};

    bool is_infinite() const { return origin_->top() == kInfinity<Real>; }
    bool is_narrowed() const {
        return range_.nucleus.is_open() || range_.cut.drops_any_of(row_->size());
    }
    Softmax<Real> softmax() const { return {top(), temperature_, unit()}; }

    void use(const Row<Real> &row) {
        row_ = &row;
        range_ = {{row.size()}};
        search_.start(row, softmax());
    }

    // `values` lie at the start of the pool. Only a row that has been rewritten leaves none.
    void replace(Values<Real> values) {
        use(pool_.summarize(values.size > 0 ? values.size : append<Real>(values, 0, 1).size));
    }

    // Finds the end of an open nucleus, for a step that would change what it is a share of.
    void close_nucleus() {
        if (!range_.nucleus.is_open()) return;
        if (!is_single()) range_.cut.count = max(search_.end().count, 1);
        range_.nucleus = {};
    }

    // The values below `ceiling`, down to the last rank of a prefix.
    Values<Real> values_to(Prefix<Real> last, Real ceiling, Real *out) const {
        const int size = row_->size();
        const Side<Real> side = row_->gather(last.value, ceiling, out, size);
        const int ties = last.value < ceiling ? min(side.ties, last.tie) : 0;
        return append(side.values, last.value, min(ties, size - side.values.size));
    }

    // A kept value as the first row has it.
    Real logit_of(Real value) const { return is_infinite() ? kInfinity<Real> : value; }
    // The tokens that hold this value, and were dropped from above.
    int ties_before(Real value) const { return value == skipped_value_ ? skipped_ : 0; }
    int locate(Real value, int tie) const {
        return origin_->locate(logit_of(value), tie + ties_before(value));
    }

    float uniform_, temperature_ = 1;
    SearchScratch<Real> scratch_;
    ScratchRow<Real> pool_;
    const Row<Real> *origin_ = nullptr, *row_ = nullptr;
    RankRange<Real> range_{};
    RankSearch<Real> search_;
    Real skipped_value_ = 0;
    int skipped_ = 0;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
