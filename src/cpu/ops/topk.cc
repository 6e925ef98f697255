#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/selector.h"
#include "ops/reduce.h"

namespace infiniop::cpu {

Kernel<TopKPlan> CpuBackend::prepare(const TopKPlan &plan) const {
    const int axis = int(plan.axis);
    const Tensor values = plan.values.along(axis), indices = plan.indices.along(axis),
                 x = plan.x.along(axis);
    const int64_t rows = values.row_count(), k = values.shape[-1];
    const Selector select(isa_, x.dtype, x.shape[-1]);
    // Each candidate costs some mispredicted branches.
    const Team team = team_for(rows, rows * (4.0 * x.shape[-1] + 2048.0 * k));
    const size_t share = aligned(select.room(k) * sizeof(SortKey));

    return {team.size() * share, [=](const TopKPlan::Args &args, Launch launch) {
                team.for_ranges(rows, [&](int64_t begin, int64_t end, int member) {
                    auto *best = reinterpret_cast<SortKey *>(launch.workspace + member * share);
                    for (int64_t row = begin; row < end; ++row) {
                        std::byte *from = pointers(row_at(x, args.x, row))[0];
                        void *value_row = row_at(values, args.values, row),
                             *index_row = row_at(indices, args.indices, row);
                        select(best, k, {from, x.step(-1)}, args.largest, args.sorted);
                        for (int64_t i = 0; i < k; ++i) {
                            const int64_t index = index_in(best[i]);
                            store_integer(indices, index_row, i * indices.strides[-1], index);
                            std::memcpy(element_at(values, value_row, i * values.strides[-1]),
                                        from + index * x.step(-1), x.element_bytes);
                        }
                    }
                });
            }};
}

} // namespace infiniop::cpu
