// Sets of tokens, and reading them a tile at a time.
#pragma once

#include "bang/kernels/subnormals.h"

namespace infiniop::bang {

// The longest slice that stays in NRAM. It covers vocabularies up to 163,840.
constexpr int kResidentLogits = 5 * kTile;

// Tokens in the order of their ids, which floats hold exactly.
struct Pool {
    float *logits;
    int size;
    float *ids;         // NULL if they are consecutive,
    int first_id;       // starting with this one
    const char *source; // NULL if the logits are in NRAM; otherwise each tile is loaded from here
    LogitType type;     // of the source
    bool magnified;     // which view of the source a load makes
    bool spread;        // whether it is one task's part of a set that the cluster shares
};

struct Tile {
    const float *logits;
    int size;
    const float *ids;
    int id_offset; // to be added to each of them
};

// Tokens that one task holds in NRAM.
__mlu_func__ Pool local_pool(float *logits, int size, float *ids, bool spread) {
    return {logits, size, ids, 0, nullptr, LogitType::kF32, false, spread};
}

// A whole row, which one task streams through `buffer`.
__mlu_func__ Pool row_pool(const char *row, int vocabulary, LogitType type, float *buffer) {
    return {buffer, vocabulary, nullptr, 0, row, type, false, false};
}

__mlu_func__ int logit_bytes(LogitType type) { return type == LogitType::kF32 ? 4 : 2; }

// Brings a tile of the pool's source into NRAM, as floats of which none is subnormal or -0.
__mlu_func__ void load(Task &task, const Pool &pool, int start, float *logits) {
    const int size = lesser(kTile, pool.size - start), bytes = logit_bytes(pool.type);
    void *landing = pool.type == LogitType::kF32 ? logits : task.mask;
    __memcpy(landing, pool.source + start * bytes, size * bytes, GDRAM2NRAM);
    if (pool.type == LogitType::kF16) __bang_half2float(logits, static_cast<half *>(landing), size);
    if (pool.type == LogitType::kBf16)
        __bang_bfloat162float(logits, static_cast<bfloat16_t *>(landing), size);
    if (pool.magnified) return magnify(task, logits, size);
    flush(task, logits, size);
}

__mlu_func__ Tile tile_at(Task &task, const Pool &pool, int start) {
    if (pool.source) load(task, pool, start, pool.logits);
    const float *logits = pool.source ? pool.logits : pool.logits + start;
    const int size = lesser(kTile, pool.size - start);
    if (pool.ids) return {logits, size, pool.ids + start, 0};
    return {logits, size, task.ramp, pool.first_id + start};
}

// This task's quarter of a row; the first V % 4 tasks take one logit more. If it fits in the row's
// buffer it is read here, once and for all. Otherwise every pass streams it.
__mlu_func__ Pool open_slice(Task &task, const Pool &row) {
    const int share = row.size / kTasksPerRow, spare = row.size % kTasksPerRow, own = taskIdX;
    Pool slice = row;
    slice.size = share + (own < spare);
    slice.first_id = own * share + lesser(own, spare);
    slice.source += slice.first_id * logit_bytes(row.type);
    slice.spread = true;
    if (slice.size > kResidentLogits) return slice;
    for (int start = 0; start < slice.size; start += kTile)
        load(task, slice, start, slice.logits + start);
    slice.source = nullptr;
    return slice;
}

// The logits x with above < x <= through.
struct Range {
    float above, through;
};

// Packs the tile's logits that lie in the range into task.packed, and returns their number.
__mlu_func__ int pack(Task &task, const Tile &tile, Range range) {
    __bang_gt_scalar(task.mask, tile.logits, range.above, tile.size);
    __bang_le_scalar(task.packed, tile.logits, range.through, tile.size);
    __bang_and(task.mask, task.mask, task.packed, tile.size);
    return __bang_filter(task.packed, tile.logits, task.mask, tile.size);
}

// Copies task.packed to a place that need not be aligned.
__mlu_func__ void store_packed(Task &task, float *place, int count) {
    if (count > 0) __memcpy(place, task.packed, count * sizeof(float), NRAM2NRAM);
}

// Marks the tile's tokens that have this logit in task.mask.
__mlu_func__ void mark_equal(Task &task, const Tile &tile, float logit) {
    __bang_eq_scalar(task.mask, tile.logits, logit, tile.size);
}

// A scalar load is not promised to wait for the vector instruction that writes its value.
__mlu_func__ const float *finished(const float *values) {
    __sync_compute();
    return values;
}

__mlu_func__ float maximum(Task &task, const float *values, int size) {
    __bang_argmax(task.result, values, size);
    return finished(task.result)[0];
}

__mlu_func__ float minimum(Task &task, const float *values, int size) {
    __bang_argmin(task.result, values, size);
    return finished(task.result)[0];
}

} // namespace infiniop::bang
