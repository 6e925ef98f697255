// Where the keys of an attention call lie in the KV cache.
#pragma once

#include "cpu/layout/elements.h"
#include "cpu/ops/visibility.h"

namespace infiniop::cpu {

// The cache's row for each key of one batch. Without a table, key i is row i.
struct KeyRows {
    int64_t operator[](int64_t key) const { return table ? table[key] : key; }

    // Whether the `count` keys from `first` lie in consecutive rows.
    bool consecutive(int64_t first, int count) const {
        int64_t differences = 0;
        for (int i = 1; table && i < count; ++i)
            differences |= table[first + i] - table[first] - i;
        return !differences;
    }

    const int64_t *table = nullptr;
};

// Checks `rows`, [B, T] or [T], and copies it to the workspace, where the caller cannot change it.
// The copy covers the keys that each batch spans, and all its entries are rows of the cache.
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

} // namespace infiniop::cpu
