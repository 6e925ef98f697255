// Finds where the cumulative weight of the ranking passes a target, without sorting.
//
// It bisects the range of logits, weighing the upper part with vector instructions, until one value
// is left. Tokens of one value weigh the same, so scalar code finds the place among them. Top-k,
// top-p and the draw are each one such search. On a spread pool the tasks search in step.
#pragma once

#include "bang/kernels/weights.h"

namespace infiniop::bang {

struct Tally {
    Mass mass;
    int count;
    float least, greatest;
};

// The tokens of a pool whose logits lie in some range.
struct Band {
    Tally all;
    int own_count; // of those, this task's
    float above;   // the range's lower bound
};

// A token, as the `tie`-th of those that have this logit, from 0.
struct Rank {
    float logit;
    int tie;
};

// The ranking, from the best token down to `last`.
struct Prefix {
    Rank last;
    Mass mass;
    float above; // separates the last logit from the next lower one
};

__mlu_func__ Tally empty_tally() { return {{0, 0}, 0, kInfinity, -kInfinity}; }

__mlu_func__ Tally joined(const Tally &a, const Tally &b) {
    return {plus(a.mass, b.mass), a.count + b.count, lesser(a.least, b.least),
            greater(a.greatest, b.greatest)};
}

__mlu_func__ Band measure(Task &task, const Pool &pool, Range range, const Weights &weights) {
    Tally own = empty_tally();
    for (int start = 0; start < pool.size; start += kTile) {
        const int count = pack(task, tile_at(task, pool, start), range);
        if (count == 0) continue;
        const float least = minimum(task, task.packed, count);
        const float greatest = maximum(task, task.packed, count);
        own = joined(own, {weigh(weights, task.packed, count), count, least, greatest});
    }
    if (!pool.spread) return {own, own.count, range.above};
    const Tally *reports = exchange(task, own);
    Tally all = empty_tally();
    for (int i = 0; i < kTasksPerRow; ++i)
        all = joined(all, reports[i]);
    return {all, own.count, range.above};
}

// The band's logits alone, without their ids, once they fit in a tile and that halves the work.
__mlu_func__ Pool narrow(Task &task, const Pool &pool, const Band &band) {
    constexpr int kNotWorthIt = 256; // a guess at where an instruction's fixed cost dominates
    if (band.own_count > lesser(kTile, pool.size / 2) || pool.size <= kNotWorthIt) return pool;
    int size = 0;
    for (int start = 0; start < pool.size; start += kTile) {
        const int found = pack(task, tile_at(task, pool, start), {band.above, band.all.greatest});
        // A slice that is read again may have changed since the band was measured.
        const int count = lesser(found, kTile - size);
        store_packed(task, task.narrowed + size, count);
        size += count;
    }
    return local_pool(task.narrowed, size, nullptr, pool.spread);
}

// Halving the values suits real logits. Halving the ordinals then ends any search in 32 rounds.
constexpr int kValueRounds = 16, kMaxRounds = kValueRounds + 32;

// At least `least`, and below `greatest`.
__mlu_func__ float pivot_between(float least, float greatest, int round) {
    const int32_t low = ordinal(least), high = ordinal(greatest);
    const int32_t middle = round < kValueRounds ? ordinal(least * 0.5f + greatest * 0.5f)
                                                : (low >> 1) + (high >> 1) + (low & high & 1);
    return from_ordinal(middle > low && middle < high ? middle : low);
}

// Of `count` tokens of one weight that follow `before`, the first whose mass passes `target`, or
// else the last. It bisects, because a quotient that overflows may be a NaN on an MLU370.
__mlu_func__ int tie_beyond(Mass before, float weight, int count, Mass target) {
    int first = 0, last = count - 1;
    while (first < last) {
        const int middle = (first + last) / 2;
        if (exceeds(plus(before, to_mass(weight * float(middle + 1))), target))
            last = middle;
        else
            first = middle + 1;
    }
    return first;
}

// The shortest prefix whose mass exceeds `target`, or else the whole band, which must start at the
// best token.
__mlu_func__ Prefix prefix_beyond(Task &task, Pool pool, Band band, const Weights &weights,
                                  Mass target) {
    Mass before = {0, 0};
    for (int round = 0; round < kMaxRounds && band.all.least < band.all.greatest; ++round) {
        pool = narrow(task, pool, band);
        const float pivot = pivot_between(band.all.least, band.all.greatest, round);
        const Band upper = measure(task, pool, {pivot, band.all.greatest}, weights);
        if (exceeds(plus(before, upper.all.mass), target)) {
            band = upper;
        } else {
            before = plus(before, upper.all.mass);
            band = measure(task, pool, {band.above, pivot}, counting());
        }
    }
    const float weight = weight_of(task, weights, band.all.least);
    const int tie = tie_beyond(before, weight, band.all.count, target);
    return {{band.all.least, tie}, plus(before, to_mass(weight * float(tie + 1))), band.above};
}

// The band's k best tokens. The prefix's mass is their number.
__mlu_func__ Prefix first_ranks(Task &task, const Pool &pool, const Band &band, int k) {
    return prefix_beyond(task, pool, band, counting(), to_mass(float(k - 1)));
}

// How many tokens with this logit the tasks before this one hold.
__mlu_func__ int ties_before(Task &task, const Pool &pool, float logit) {
    int own = 0, before = 0;
    for (int start = 0; start < pool.size; start += kTile) {
        const Tile tile = tile_at(task, pool, start);
        mark_equal(task, tile, logit);
        own += __bang_count(task.mask, tile.size);
    }
    const int *reports = exchange(task, own);
    for (int i = 0; i < int(taskIdX); ++i)
        before += reports[i];
    return before;
}

// The token's id, or kNoOutcome if another task holds it.
__mlu_func__ int32_t token_at(Task &task, const Pool &pool, Rank rank) {
    int tie = rank.tie - (pool.spread ? ties_before(task, pool, rank.logit) : 0);
    for (int start = 0; start < pool.size && tie >= 0; start += kTile) {
        const Tile tile = tile_at(task, pool, start);
        mark_equal(task, tile, rank.logit);
        const int count = __bang_filter(task.packed, tile.ids, task.mask, tile.size);
        if (tie < count) return tile.id_offset + int32_t(finished(task.packed)[tie]);
        tie -= count;
    }
    return kNoOutcome;
}

} // namespace infiniop::bang
