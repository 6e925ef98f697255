// A draw: steps that each narrow a range of ranks, in the rule's order, then a token from the
// range. A new filter is a Step, and a function here that moves an end of the range.
#pragma once

#include "cpu/simd/sampling/distribution.h"
#include "cpu/simd/sampling/rank_search.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
class Draw {
public:
    // `top` is what row.summarize() gave.
    Draw(const Row<Real> &row, Real top, const DrawRule &rule, SearchScratch<Real> scratch)
        : row_(row), range_{top, {row.size()}}, search_(row, range_, scratch) {
        for (const Step step : rule.order.steps) {
            switch (step) {
            case Step::kNone: break;
            case Step::kTemperature: scale(rule.temperature); break;
            case Step::kTopK: keep_top_k(rule.top_k); break;
            case Step::kTopP: keep_nucleus(rule.top_p); break;
            case Step::kMinP: keep_min_p(rule.min_p); break;
            }
        }
        if (!is_greedy()) search_.reweigh();
    }

    int token(float uniform) {
        if (is_greedy() || uniform == 0) return row_.locate(range_.top, 1);
        const Prefix<Real> drawn = search_.find(uniform);
        drawn_rank_ = drawn.count;
        return row_.locate(drawn.value, drawn.tie);
    }

    // The softmax of the range. It holds the token, if one has been drawn.
    Distribution<Real> distribution() {
        const Real top = range_.top;
        const int size = row_.size();
        if (is_greedy()) return {top, 1, 1, 1, top, row_.locate(top, 1)};
        if (!range_.nucleus.is_open() && !range_.cut.drops_any_of(size) && top != kInfinity<Real>)
            return {top, range_.temperature, search_.total(), size, search_.least_weighed(), size};

        const Prefix<Real> kept = search_.find(1);
        // Two searches may round the nucleus's end differently.
        if (kept.count < drawn_rank_) {
            end_after(drawn_rank_);
            drawn_rank_ = 0;
            return distribution();
        }
        const double mass = kept.mass / search_.weight_of(top);
        const int last_token = row_.locate(kept.value, kept.tie);
        return {top, range_.temperature, mass, kept.count, kept.value, last_token};
    }

private:
    void keep_top_k(int k) { range_.cut.count = min(range_.cut.count, k); }

    void keep_min_p(float p) {
        if (p == 0) return;
        const Real floor = least_within(range_.top, -__builtin_log(p) * range_.temperature);
        range_.cut.floor = max(range_.cut.floor, floor);
    }

    void keep_nucleus(float p) {
        if (p == 1) return;
        close_nucleus();
        range_.nucleus = {p, range_.cut};
    }

    void scale(float temperature) {
        if (temperature == 1) return;
        close_nucleus();
        range_.temperature *= temperature;
    }

    // Finds the end of an open nucleus, for a step that would change what it is a share of.
    void close_nucleus() {
        if (!range_.nucleus.is_open() || is_greedy()) return;
        search_.reweigh();
        end_after(search_.find(1).count);
    }

    void end_after(int count) {
        range_.cut.count = count;
        range_.nucleus = {};
    }

    bool is_greedy() const { return range_.cut.count == 1; }

    const Row<Real> &row_;
    RankRange<Real> range_;
    RankSearch<Real> search_;
    int drawn_rank_ = 0; // from 1
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
