// For a small k, each task lists its best tokens in one pass, and the first task merges the lists.
// What follows then needs neither barriers nor global memory.
#pragma once

#include "bang/kernels/search.h"

namespace infiniop::bang {

constexpr int kMaxShortlistK = 1024;
// Between two cuts a list grows by at most a tile.
constexpr int kShortlistCapacity = kMaxShortlistK + kTile;
static_assert(kTasksPerRow * kMaxShortlistK <= kShortlistCapacity);

struct ShortlistMemory {
    float *logits, *ids;               // kShortlistCapacity each
    float *posted_logits, *posted_ids; // kMaxShortlistK for each task, in SRAM
};

// Adds the tile's tokens that task.mask marks. The tile may be a later part of the list itself.
__mlu_func__ void append_marked(Task &task, Pool &list, const Tile &tile) {
    const int count = __bang_filter(task.packed, tile.logits, task.mask, tile.size);
    if (count == 0) return;
    store_packed(task, list.logits + list.size, count);
    __bang_filter(task.packed, tile.ids, task.mask, tile.size);
    __bang_add_scalar(task.packed, task.packed, float(tile.id_offset), count);
    store_packed(task, list.ids + list.size, count);
    list.size += count;
}

// Keeps the k best, and returns the lowest logit among them.
__mlu_func__ float cut(Task &task, Pool &list, int k) {
    const Pool whole = list;
    const Band band = measure(task, whole, {-kInfinity, kInfinity}, counting());
    const Rank last = first_ranks(task, whole, band, k).last;
    const float last_id = float(token_at(task, whole, last));
    list.size = 0;
    for (int start = 0; start < whole.size; start += kTile) {
        const Tile tile = tile_at(task, whole, start);
        mark_equal(task, tile, last.logit);
        __bang_le_scalar(task.packed, tile.ids, last_id, tile.size);
        __bang_and(task.mask, task.mask, task.packed, tile.size);
        __bang_gt_scalar(task.packed, tile.logits, last.logit, tile.size);
        __bang_or(task.mask, task.mask, task.packed, tile.size);
        append_marked(task, list, tile);
    }
    return last.logit;
}

struct Shortlist {
    Pool pool;     // holds the k best candidates, and maybe others
    Mass row_mass; // if it was asked for
};

// This task's list, of at most kMaxShortlistK tokens.
__mlu_func__ Shortlist own_shortlist(Task &task, const ShortlistMemory &memory, const Pool &slice,
                                     const Softmax &softmax, int k, bool needs_mass) {
    Shortlist list = {local_pool(memory.logits, 0, memory.ids, false), {0, 0}};
    // A later token that only equals the k-th best ranks after it.
    float bar = softmax.candidates.above;
    for (int start = 0; start < slice.size; start += kTile) {
        const Tile tile = tile_at(task, slice, start);
        if (needs_mass) {
            const int count = pack(task, tile, softmax.candidates);
            list.row_mass = plus(list.row_mass, weigh(softmax.weights, task.packed, count));
        }
        __bang_gt_scalar(task.mask, tile.logits, bar, tile.size);
        append_marked(task, list.pool, tile);
        if (list.pool.size > kMaxShortlistK) bar = cut(task, list.pool, k);
    }
    return list;
}

// Joins the other tasks' lists to that of the first, which alone gets a complete one. They post
// again only after the next row's argmax, whose barrier the first task reaches after reading.
__mlu_func__ void merge(Task &task, const ShortlistMemory &memory, Shortlist &list) {
    struct Report {
        Mass mass;
        int size;
    };
    Pool &pool = list.pool;
    if (taskIdX != 0 && pool.size > 0) {
        const int slot = taskIdX * kMaxShortlistK, bytes = pool.size * sizeof(float);
        __memcpy(memory.posted_logits + slot, pool.logits, bytes, NRAM2SRAM);
        __memcpy(memory.posted_ids + slot, pool.ids, bytes, NRAM2SRAM);
    }
    const Report *reports = exchange(task, Report{list.row_mass, pool.size});
    if (taskIdX != 0) return;
    for (int i = 1; i < kTasksPerRow; ++i) {
        if (reports[i].size == 0) continue;
        const int slot = i * kMaxShortlistK, bytes = reports[i].size * sizeof(float);
        __memcpy(pool.logits + pool.size, memory.posted_logits + slot, bytes, SRAM2NRAM);
        __memcpy(pool.ids + pool.size, memory.posted_ids + slot, bytes, SRAM2NRAM);
        pool.size += reports[i].size;
        list.row_mass = plus(list.row_mass, reports[i].mass);
    }
}

} // namespace infiniop::bang
