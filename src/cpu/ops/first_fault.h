#pragma once

#include "ops/sampling_rule.h"

#include <atomic>

namespace infiniop::cpu {

// The lowest row without a token, whichever thread meets it.
class FirstFault {
public:
    // `outcome` is a token, which is ignored, or a RowFault.
    void note(int64_t row, int32_t outcome) {
        if (outcome >= 0) return;
        const int64_t entry = row << 8 | -outcome;
        for (int64_t seen = entry_; entry < seen && !entry_.compare_exchange_weak(seen, entry);) {
        }
    }
    explicit operator bool() const { return entry_ != INT64_MAX; }
    int64_t row() const { return entry_ >> 8; }
    RowFault fault() const { return RowFault(-(entry_ & 0xff)); }

private:
    std::atomic<int64_t> entry_{INT64_MAX};
};

} // namespace infiniop::cpu
