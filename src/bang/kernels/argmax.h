// The first pass over a row: its best token, or why it has none.
#pragma once

#include "bang/kernels/pool.h"

namespace infiniop::bang {

struct Best {
    float logit;
    int32_t outcome; // the token or a RowFault
};

// By the bits, since what float instructions make of a NaN is not documented.
__mlu_func__ bool has_nan(Task &task, const Tile &tile) {
    int32_t *flags = as_bits(task.mask);
    __bang_band_scalar(flags, reinterpret_cast<const int32_t *>(tile.logits), kMagnitudeBits,
                       tile.size);
    __bang_ge_scalar(flags, flags, kLeastNanBits, tile.size);
    return __bang_count(flags, tile.size) > 0;
}

__mlu_func__ Best own_best(Task &task, const Pool &slice) {
    Best best = {-kInfinity, kRowHasNoCandidate};
    for (int start = 0; start < slice.size; start += kTile) {
        const Tile tile = tile_at(task, slice, start);
        if (has_nan(task, tile)) return {0, kRowHasNan};
        const float logit = maximum(task, tile.logits, tile.size);
        if (logit <= best.logit) continue;
        // __bang_argmax also gives an index, but Cambricon's own kernels do not trust it in a tie.
        mark_equal(task, tile, logit);
        best = {logit, tile.id_offset + int32_t(__bang_findfirst1(task.mask, tile.size))};
    }
    return best;
}

// Every task gets the same answer.
__mlu_func__ Best argmax(Task &task, const Pool &slice) {
    const Best *reports = exchange(task, own_best(task, slice));
    Best best = reports[0];
    for (int i = 0; i < kTasksPerRow; ++i) {
        if (reports[i].outcome == kRowHasNan) return reports[i];
        if (reports[i].logit > best.logit) best = reports[i];
    }
    return best;
}

} // namespace infiniop::bang
