// Adds up dense rows, column by column.
#pragma once

#include "cpu/ops/copy_kernels.h"
#include "cpu/ops/reduce_kernels.h"

#include <algorithm>

namespace infiniop::cpu {

class RowSum {
public:
    // A run is long enough for prefetching to get going in each row; the sums stay in the
    // first-level cache.
    static constexpr int64_t kMaxColumns = 2048;

    RowSum(AddRowsFn add_rows, int64_t columns) : add_rows_(add_rows), columns_(columns) {
        std::fill_n(sums_, (columns + 15) / 16 * 16, 0.0);
    }

    void add(const void *row) {
        waiting_[count_++] = row;
        if (count_ == kRowsAtOnce) flush();
    }

    // Returns the sums, as F64.
    StridedPointer finish() {
        if (count_ > 0) flush();
        return {reinterpret_cast<std::byte *>(sums_), sizeof(double)};
    }

private:
    void flush() {
        add_rows_(sums_, waiting_, count_, columns_);
        count_ = 0;
    }

    AddRowsFn add_rows_;
    int64_t columns_;
    const void *waiting_[kRowsAtOnce];
    int count_ = 0;
    alignas(64) double sums_[kMaxColumns];
};

} // namespace infiniop::cpu
