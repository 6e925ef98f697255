// A row passes a vector filter, whose bound rises to the k-th best so far. What gets through is
// collected, and cut back to k whenever it has doubled, so any order of input takes linear time.
#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/reduce_kernels.h"
#include "ops/reduce.h"

#include <cmath>

namespace infiniop::cpu {
namespace {

// A value above an index, so that the best candidate is the least integer, and no two are equal.
using SortKey = uint64_t;

SortKey sort_key(float value, int64_t index, bool largest) {
    uint32_t bits;
    value += 0.0f; // -0 ties with 0
    std::memcpy(&bits, &value, sizeof bits);
    const uint32_t ordered = bits >> 31 ? ~bits : bits | 1u << 31;
    const uint32_t rank = std::isnan(value) ? UINT32_MAX : ordered;
    return SortKey(largest ? ~rank : rank) << 32 | index;
}

class Selector {
public:
    Selector(Isa isa, const Tensor &rows, int64_t k)
        : k_(k), length_(rows.shape[-1]), step_(rows.step(-1)),
          widen_(isa, INFINI_DTYPE_F32, rows.dtype), exceeding_(reduce_kernels(isa).exceeding) {}

    int64_t room() const { return std::min(2 * k_ + Block::kLength, length_); }

    // Leaves the k best at the front of `best`.
    void operator()(SortKey *best, std::byte *row, bool largest) const {
        const float sign = largest ? 1 : -1;
        float bound = NAN; // which lets everything through
        Block block;
        int32_t found[Block::kLength + 1];
        for (int64_t done = 0, held = 0; done < length_;) {
            // The first blocks are short: each doubling of what has been seen adds about k.
            const int64_t count =
                std::min({std::max({done, 2 * k_, int64_t(32)}), Block::kLength, length_ - done});
            const auto *values =
                static_cast<const float *>(widen_.dense({row + done * step_, step_}, count, block));
            const int passed = exceeding_(found, values, int(count), sign, bound);
            for (int i = 0; i < passed; ++i)
                best[held++] = sort_key(values[found[i]], done + found[i], largest);
            done += count;
            if (held < 2 * k_ && done < length_) continue;
            std::nth_element(best, best + k_ - 1, best + held);
            held = k_;
            bound = sign * *static_cast<const float *>(widen_.dense(
                               {row + uint32_t(best[k_ - 1]) * step_, step_}, 1, block));
        }
    }

private:
    int64_t k_, length_, step_;
    Transfer widen_;
    decltype(ReduceKernels::exceeding) exceeding_;
};

} // namespace

Kernel<TopKPlan> CpuBackend::prepare(const TopKPlan &plan) const {
    const int axis = int(plan.axis);
    const Tensor values = plan.values.along(axis), indices = plan.indices.along(axis),
                 x = plan.x.along(axis);
    const int64_t rows = values.row_count(), k = values.shape[-1];
    const Selector select(isa_, x, k);
    // Each candidate costs some mispredicted branches.
    const Team team = team_for(rows, rows * (4.0 * x.shape[-1] + 2048.0 * k));
    const size_t share = aligned(select.room() * sizeof(SortKey));

    return {team.size() * share, [=](const TopKPlan::Args &args, Launch launch) {
                team.for_ranges(rows, [&](int64_t begin, int64_t end, int member) {
                    auto *best = reinterpret_cast<SortKey *>(launch.workspace + member * share);
                    for (int64_t row = begin; row < end; ++row) {
                        std::byte *from = pointers(row_at(x, args.x, row))[0];
                        void *value_row = row_at(values, args.values, row),
                             *index_row = row_at(indices, args.indices, row);
                        select(best, from, args.largest);
                        if (args.sorted) std::sort(best, best + k);
                        for (int64_t i = 0; i < k; ++i) {
                            const int64_t index = uint32_t(best[i]);
                            store_integer(indices, index_row, i * indices.strides[-1], index);
                            std::memcpy(element_at(values, value_row, i * values.strides[-1]),
                                        from + index * x.step(-1), x.element_bytes);
                        }
                    }
                });
            }};
}

} // namespace infiniop::cpu
