#include "ops/indexing.h"

#include "cpu/elements.h"
#include "cpu/quantised.h"
#include "cpu/row_sum.h"
#include "cpu/staging.h"

namespace infiniop::cpu {

namespace {

// `transfer` is a Transfer or a Dequantiser.
template <class Mover>
Kernel<GetRowsPlan> prepare_rows(const CpuBackend &backend, const GetRowsPlan &plan,
                                 Mover transfer) {
    const Tensor table = plan.table.storage();
    WorkspaceLayout workspace;
    const Staged ids(backend, workspace, plan.ids, Staged::kDense, INFINI_DTYPE_I64);
    // Row 0 of the table that each id looks in.
    Dims strides;
    for (int axis = 0; axis < plan.ids.rank(); ++axis)
        strides.push_back(axis < table.rank() - 2 ? table.strides[axis] : 0);
    const Tensor tables(plan.ids.shape, strides, table.dtype);
    const int64_t width = plan.y.shape[-1];
    const Traversal rows(
        backend, Loop(plan.ids.shape, {plan.y.row_starts(), tables, ids.layout()}, Loop::kRowMajor),
        double(width) * (plan.y.element_bytes + table.element_bytes));
    const bool stream = outgrows_cache(plan.y);

    return {workspace.size(), [=, &plan](const TwoInputs &args, Launch launch) {
                const auto *all_ids = static_cast<const int64_t *>(ids.read(args.b, launch));
                check_ids(plan.ids, all_ids, table.shape[-2]);
                rows.for_each_item(pointers(args.out, args.a, all_ids), [&](const Pointers &at) {
                    const int64_t id = *reinterpret_cast<const int64_t *>(at[2]);
                    transfer({at[0], plan.y.step(-1)},
                             {at[1] + id * table.step(-2), table.step(-1)}, width, stream);
                });
            }};
}

} // namespace

Kernel<GetRowsPlan> CpuBackend::prepare(const GetRowsPlan &plan) const {
    if (plan.table.quantised())
        return prepare_rows(*this, plan, Dequantiser(isa_, plan.y.dtype, plan.table.dtype));
    return prepare_rows(*this, plan, Transfer(isa_, plan.y.dtype, plan.table.dtype));
}

// Each row of dtable is written once, from a list of the rows of dy that name it.
Kernel<GetRowsBackPlan> CpuBackend::prepare(const GetRowsBackPlan &plan) const {
    const Tensor &dtable = plan.dtable;
    const int64_t rows = dtable.shape[0], width = dtable.shape[1];
    WorkspaceLayout workspace;
    const Staged dy(*this, workspace, plan.dy, Staged::kDense);
    const Staged ids(*this, workspace, plan.ids, Staged::kDense, INFINI_DTYPE_I64);
    const size_t lists_at = workspace.reserve((rows + plan.ids.count) * sizeof(int64_t));
    const Team team = team_for(rows, double(dtable.count + plan.dy.count) * dtable.element_bytes);
    const Transfer copy(isa_, dtable.dtype, dtable.dtype),
        narrow(isa_, dtable.dtype, INFINI_DTYPE_F64);
    const AddRowsFn add_rows = reduce_kernels(isa_).add_rows(dtable.dtype);
    const bool stream = outgrows_cache(dtable);

    const auto run = [=, &plan, &dtable](const TwoInputs &args, Launch launch) {
        const auto *all_ids = static_cast<const int64_t *>(ids.read(args.b, launch));
        check_ids(plan.ids, all_ids, rows);
        constexpr int64_t kEnd = -1;
        int64_t *first = reinterpret_cast<int64_t *>(launch.workspace + lists_at),
                *next = first + rows;
        std::fill_n(first, rows, kEnd);
        for (int64_t n = plan.ids.count - 1; n >= 0; --n)
            next[n] = std::exchange(first[all_ids[n]], n);

        static const double kZero = 0; // all bits clear, so 0 in any float type
        const Pointers base = pointers(args.out, dy.read(args.a, launch), &kZero);
        const int64_t bytes = dtable.element_bytes, step = dtable.step(1);
        team.for_ranges(rows, [&](int64_t begin, int64_t end, int) {
            for (int64_t row = begin; row < end; ++row) {
                std::byte *out = base[0] + row * dtable.step(0);
                const int64_t head = first[row];
                if (head == kEnd) {
                    copy({out, step}, {base[2], 0}, width, stream);
                } else if (next[head] == kEnd) {
                    copy({out, step}, {base[1] + head * width * bytes, bytes}, width, stream);
                } else {
                    for (int64_t column = 0; column < width; column += RowSum::kMaxColumns) {
                        const int64_t count = std::min(RowSum::kMaxColumns, width - column);
                        RowSum sum(add_rows, count);
                        for (int64_t n = head; n != kEnd; n = next[n])
                            sum.add(base[1] + (n * width + column) * bytes);
                        narrow({out + column * step, step}, sum.finish(), count, stream);
                    }
                }
            }
        });
    };
    return {workspace.size(), run};
}

} // namespace infiniop::cpu
