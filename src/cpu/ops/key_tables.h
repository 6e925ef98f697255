// Where the keys of an attention call lie in the KV cache. Every cache is taken as blocks of rows,
// [blocks, Hkv, P, width]: a dense one has a block for each batch, and a list of rows has P = 1.
#pragma once

#include "cpu/layout/elements.h"
#include "cpu/ops/visibility.h"
#include "ops/paged_attention.h"

namespace infiniop::cpu {

// The blocks of one batch.
struct KeyPlaces {
    // Calls body(done, offset, count) for each run of the `count` keys from `first` that lies in
    // one block. The offset is that of its first row in head 0, in bytes.
    template <class Body>
    void for_runs(const Tensor &cache, int64_t first, int count, const Body &body) const {
        const int64_t block_step = cache.step(0), page = cache.shape[2], step = cache.step(2);
        if (!table) return body(0, batch * block_step + first * step, count);
        const int64_t *block = table + first / page;
        for (int64_t done = 0, row = first % page; done < count; done += page - row, row = 0)
            body(int(done), *block++ * block_step + row * step,
                 int(std::min(page - row, count - done)));
    }

    int64_t batch;
    const int64_t *table; // if NULL, the batch has the one block of its own number
};

// These two check a caller's table and copy it to the workspace, where the caller cannot change it.
// The copy covers the keys that each batch spans, and all those entries are blocks of the cache.

// FlashAttnExt's `rows`, [B, T] or [T].
class RowTable {
public:
    RowTable(WorkspaceLayout &workspace, const Operand &rows, const Tensor &q, int64_t cache_rows)
        : rows_(rows), heads_(q.shape[1]), tokens_(q.shape[2]), cache_rows_(cache_rows),
          table_at_(workspace.reserve(rows.count, sizeof(int64_t))) {}

    const int64_t *operator()(const void *data, const Sights &sights, Launch launch) const {
        auto *table = reinterpret_cast<int64_t *>(launch.workspace + table_at_);
        const int64_t keys = rows_.shape[-1], stride = rows_.strides[-1];
        for (int64_t batch = 0; batch < rows_.length(-2); ++batch) {
            const Sight hull = sights.hull(batch, heads_, 0, tokens_);
            const void *entries = hull.count ? row_at(rows_, data, batch) : nullptr;
            for (int64_t key = hull.begin; key < hull.end; ++key) {
                const int64_t row = load_integer(rows_, entries, key * stride);
                if (uint64_t(row) >= uint64_t(cache_rows_) && is_seen(sights, batch, key))
                    refuse_id(rows_, batch * keys + key, row, cache_rows_);
                table[batch * keys + key] = bounded(row, cache_rows_);
            }
        }
        return table;
    }

private:
    bool is_seen(const Sights &sights, int64_t batch, int64_t key) const {
        for (int64_t head = 0; head < (sights.head_step ? heads_ : 1); ++head)
            for (int64_t token = 0; token < tokens_; ++token)
                if (seen_keys(sights.of(batch, head, token), key, 1)) return true;
        return false;
    }

    const Operand &rows_;
    int64_t heads_, tokens_, cache_rows_;
    size_t table_at_;
};

// A paged call's `tables`, with the lengths and offsets that say which of their entries count.
class BlockTables {
public:
    BlockTables(WorkspaceLayout &workspace, const PagedAttentionPlan &plan)
        : plan_(plan), sequences_at_(workspace.reserve(plan.sequences(), sizeof(Sequence))),
          tables_at_(workspace.reserve(plan.tables.count, sizeof(int64_t))) {}

    Sights read_sequences(const PagedAttentionPlan::Args &args, Launch launch) const {
        auto *sequences = reinterpret_cast<Sequence *>(launch.workspace + sequences_at_);
        const auto offset = [&](int64_t r, int64_t least) {
            const Operand &offsets = plan_.q_offsets;
            if (!offsets) return r;
            return plan_.checked_offset(
                r, load_integer(offsets, args.q_offsets, r * offsets.strides[0]), least);
        };
        for (int64_t r = 0, first = offset(0, 0); r < plan_.sequences(); ++r) {
            const int64_t end = offset(r + 1, first), tokens = end - first;
            const int64_t length = plan_.checked_length(
                r, load_integer(plan_.lengths, args.lengths, r * plan_.lengths.strides[0]), tokens);
            new (sequences + r) Sequence{first, length ? tokens : 0, length - tokens + 1};
            first = end;
        }
        Sights sights;
        sights.sequences = sequences;
        sights.window = plan_.window;
        sights.biased = bool(plan_.slopes);
        return sights;
    }

    const int64_t *read_tables(const void *data, const Sights &sights, Launch launch) const {
        auto *copy = reinterpret_cast<int64_t *>(launch.workspace + tables_at_);
        const Operand &tables = plan_.tables;
        for (int64_t r = 0; r < plan_.sequences(); ++r) {
            const int64_t tokens = sights.sequences[r].tokens;
            if (!tokens) continue;
            const int64_t first = sights.of(r, 0, 0).begin / plan_.page(),
                          end = divide_up(sights.of(r, 0, tokens - 1).end, plan_.page());
            for (int64_t i = first; i < end; ++i)
                copy[r * tables.shape[1] + i] = plan_.checked_block(
                    r, i,
                    load_integer(tables, data, r * tables.strides[0] + i * tables.strides[1]));
        }
        return copy;
    }

private:
    const PagedAttentionPlan &plan_;
    size_t sequences_at_, tables_at_;
};

} // namespace infiniop::cpu
