#include "ops/indexing.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/quantized.h"
#include "cpu/ops/row_sum.h"

namespace infiniop::cpu {

namespace {

// `transfer` is a Transfer or a Dequantizer.
template <class Mover>
auto look_up_with(Mover transfer, const CpuBackend &backend, const Tensor &y, const Tensor &table,
                  const Operand &ids) {
    // Row 0 of the table that each id looks in.
    Dims strides;
    for (int axis = 0; axis < ids.rank(); ++axis)
        strides.push_back(axis < table.rank() - 2 ? table.strides[axis] : 0);
    const Tensor tables(ids.shape, strides, table.dtype);
    const int64_t width = y.shape[-1];
    const Traversal rows(backend, Loop(ids.shape, {y.row_starts(), tables, ids}, Loop::kRowMajor),
                         double(width) * (y.element_bytes + table.element_bytes));
    const bool non_temporal = outgrows_cache(y);

    return [=](void *out, const void *table_data, const void *id_data) {
        check_ids(ids, id_data, table.shape[-2]);
        rows.for_each_item(pointers(out, table_data, id_data), [&](const Pointers &at) {
            const int64_t id = bounded(load_integer(ids, at[2], 0), table.shape[-2]);
            transfer({at[0], y.step(-1)}, {at[1] + id * table.step(-2), table.step(-1)}, width,
                     non_temporal);
        });
    };
}

std::function<void(void *y, const void *table, const void *ids)>
look_up(const CpuBackend &backend, const Tensor &y, const Tensor &table, const Operand &ids) {
    if (table.quantized())
        return look_up_with(Dequantizer(backend.isa(), y.dtype, table.dtype), backend, y,
                            table.storage(), ids);
    return look_up_with(Transfer(backend.isa(), y.dtype, table.dtype), backend, y, table, ids);
}

} // namespace

Kernel<GetRowsPlan> CpuBackend::prepare(const GetRowsPlan &plan) const {
    const auto rows = look_up(*this, plan.y, plan.table, plan.ids);
    return {0, [=](const TwoInputs &args, Launch) { rows(args.out, args.a, args.b); }};
}

Kernel<EmbeddingPlan> CpuBackend::prepare(const EmbeddingPlan &plan) const {
    const auto rows = look_up(*this, plan.out, plan.weight, plan.ids);
    return {0, [=](const TwoInputs &args, Launch) { rows(args.out, args.b, args.a); }};
}

Kernel<LastTokenPlan> CpuBackend::prepare(const LastTokenPlan &plan) const {
    const Tensor &out = plan.out, &hidden = plan.hidden;
    const Transfer copy(isa_, out.dtype, out.dtype);
    const Team team = team_for(out.shape[-2], 2.0 * out.count * out.element_bytes);
    return {0, [=, &plan, &out, &hidden](const TwoInputs &args, Launch) {
                const auto offset = [&](int64_t position) {
                    return load_integer(plan.offsets, args.b, position * plan.offsets.strides[0]);
                };
                for (int64_t position = 1; position < plan.offsets.count; ++position)
                    plan.check_offset(position, offset(position));
                team.for_ranges(out.shape[-2], [&](int64_t begin, int64_t end, int) {
                    for (int64_t r = begin; r < end; ++r) {
                        const int64_t last = bounded(uint64_t(offset(r + 1)) - 1, plan.rows());
                        const Pointers at =
                            pointers(row_at(out, args.out, r), row_at(hidden, args.a, last));
                        copy({at[0], out.step(-1)}, {at[1], hidden.step(-1)}, out.shape[-1]);
                    }
                });
            }};
}

// Each row of dtable is written once, from a list of the rows of dy that name it.
Kernel<GetRowsBackPlan> CpuBackend::prepare(const GetRowsBackPlan &plan) const {
    const Tensor &dtable = plan.dtable;
    const int64_t rows = dtable.shape[0], width = dtable.shape[1];
    WorkspaceLayout workspace;
    const StagedInput dy(*this, workspace, plan.dy, Staged::kDense);
    const StagedInput ids(*this, workspace, plan.ids, Staged::kDense, INFINI_DTYPE_I64);
    const size_t lists_at = workspace.reserve(rows + plan.ids.count, sizeof(int64_t));
    const Team team = team_for(rows, double(dtable.count + plan.dy.count) * dtable.element_bytes);
    const Transfer copy(isa_, dtable.dtype, dtable.dtype),
        narrow(isa_, dtable.dtype, INFINI_DTYPE_F64);
    const AddRowsFn add_rows = reduce_kernels(isa_).add_rows(dtable.dtype);
    const bool non_temporal = outgrows_cache(dtable);

    const auto run = [=, &plan, &dtable](const TwoInputs &args, Launch launch) {
        check_ids(plan.ids, args.b, rows);
        const auto *all_ids = static_cast<const int64_t *>(ids.read(args.b, launch));
        constexpr int64_t kEnd = -1;
        int64_t *first = reinterpret_cast<int64_t *>(launch.workspace + lists_at),
                *next = first + rows;
        std::fill_n(first, rows, kEnd);
        for (int64_t n = plan.ids.count - 1; n >= 0; --n)
            next[n] = std::exchange(first[bounded(read_once(all_ids[n]), rows)], n);

        static const double kZero = 0; // all bits clear, so 0 in any float type
        const Pointers base = pointers(args.out, dy.read(args.a, launch), &kZero);
        const int64_t bytes = dtable.element_bytes, step = dtable.step(1);
        team.for_ranges(rows, [&](int64_t begin, int64_t end, int) {
            for (int64_t row = begin; row < end; ++row) {
                std::byte *out = base[0] + row * dtable.step(0);
                const int64_t head = first[row];
                if (head == kEnd) {
                    copy({out, step}, {base[2], 0}, width, non_temporal);
                } else if (next[head] == kEnd) {
                    copy({out, step}, {base[1] + head * width * bytes, bytes}, width, non_temporal);
                } else {
                    for (int64_t column = 0; column < width; column += RowSum::kMaxColumns) {
                        const int64_t count = std::min(RowSum::kMaxColumns, width - column);
                        RowSum sum(add_rows, count);
                        for (int64_t n = head; n != kEnd; n = next[n])
                            sum.add(base[1] + (n * width + column) * bytes);
                        narrow({out + column * step, step}, sum.finish(), count, non_temporal);
                    }
                }
            }
        });
    };
    return {workspace.size(), run};
}

} // namespace infiniop::cpu
