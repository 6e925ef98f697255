// The k largest or smallest of a row. NaN is above everything, and among equals the first wins.
#pragma once

#include "cpu/layout/transfer.h"
#include "cpu/ops/reduce_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace infiniop::cpu {

// A value above an index, so that the best candidate is the least integer, and no two are equal.
using SortKey = uint64_t;
inline int64_t index_in(SortKey key) { return uint32_t(key); }

class Selector {
public:
    Selector(Isa isa, infiniDtype_t dtype, int64_t length)
        : length_(length), widen_(isa, INFINI_DTYPE_F32, dtype), kernels_(reduce_kernels(isa)) {}

    // How many keys `best` has to hold.
    int64_t room(int64_t k) const { return std::min(2 * k + Block::kLength, length_); }

    // Leaves the k best at the front of `best`, to be read with index_in.
    void operator()(SortKey *best, int64_t k, StridedPointer row, bool largest = true,
                    bool sorted = true) const {
        if (length_ <= kShortRow && k <= kFewBest) {
            Block block;
            const auto *values = static_cast<const float *>(widen_.dense(row, length_, block));
            return kernels_.best_few(best, int(k), values, int(length_), largest);
        }
        filter(best, k, row, largest);
        if (sorted) std::sort(best, best + k);
    }

private:
    static_assert(kShortRow <= Block::kLength);
    // Up to here, a vector pass for each of them beats the filter's branches.
    static constexpr int64_t kFewBest = 64;

    static SortKey sort_key(float value, int64_t index, bool largest) {
        uint32_t bits;
        value += 0.0f; // -0 ties with 0
        std::memcpy(&bits, &value, sizeof bits);
        const uint32_t ordered = bits >> 31 ? ~bits : bits | 1u << 31;
        const uint32_t rank = std::isnan(value) ? UINT32_MAX : ordered;
        return SortKey(largest ? ~rank : rank) << 32 | index;
    }

    // The row passes a vector filter, whose bound rises to the k-th best so far. What gets through
    // is collected, and cut back to k whenever it has doubled, so any order takes linear time.
    void filter(SortKey *best, int64_t k, StridedPointer row, bool largest) const {
        const float sign = largest ? 1 : -1;
        float bound = NAN; // which lets everything through
        Block block;
        const auto values_at = [&](int64_t first, int64_t count) {
            return static_cast<const float *>(
                widen_.dense({row.data + first * row.step, row.step}, count, block));
        };
        int32_t found[Block::kLength + 1];
        for (int64_t done = 0, held = 0; done < length_;) {
            // The first blocks are short: each doubling of what has been seen adds about k.
            const int64_t count =
                std::min({std::max({done, 2 * k, int64_t(32)}), Block::kLength, length_ - done});
            const float *values = values_at(done, count);
            const int passed = kernels_.exceeding(found, values, int(count), sign, bound);
            for (int i = 0; i < passed; ++i)
                best[held++] = sort_key(values[found[i]], done + found[i], largest);
            done += count;
            if (held < 2 * k && done < length_) continue;
            std::nth_element(best, best + k - 1, best + held);
            held = k;
            bound = sign * *values_at(index_in(best[k - 1]), 1);
        }
    }

    int64_t length_;
    Transfer widen_;
    const ReduceKernels &kernels_;
};

} // namespace infiniop::cpu
