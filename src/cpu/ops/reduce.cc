#include "ops/reduce.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/row_sum.h"

#include <atomic>

namespace infiniop::cpu {

Kernel<ArgmaxPlan> CpuBackend::prepare(const ArgmaxPlan &plan) const {
    WorkspaceLayout workspace;
    const StagedInput x(*this, workspace, plan.x, Staged::kDenseRows);
    const int64_t width = plan.x.shape[-1];
    const Traversal rows(*this,
                         Loop(plan.y.shape, {plan.y, x.layout().row_starts()}, Loop::kRowMajor),
                         double(width) * plan.x.element_bytes + kRowOverheadBytes);
    const ArgmaxFn argmax = reduce_kernels(isa_).argmax(plan.x.dtype);
    return {workspace.size(), [=, &plan](const OneInput &args, Launch launch) {
                rows.for_each_item(pointers(args.out, x.read(args.in, launch)),
                                   [&](const Pointers &at) {
                                       store_integer(plan.y, at[0], 0, argmax(at[1], width));
                                   });
            }};
}

Kernel<CountEqualPlan> CpuBackend::prepare(const CountEqualPlan &plan) const {
    const Traversal runs(*this, Loop(plan.a.shape, {plan.a, plan.b}), 2 * plan.a.element_bytes);
    const Transfer gather(isa_, plan.a.dtype, plan.a.dtype);
    const CountEqualFn count_equal = reduce_kernels(isa_).count_equal(plan.a.dtype);
    const int64_t a_step = runs.step(0), b_step = runs.step(1);
    const int64_t most =
        gather.is_needless(a_step) && gather.is_needless(b_step) ? INT64_MAX : Block::kLength;
    return {0, [=](const TwoInputs &args, Launch) {
                std::atomic<int64_t> total{0};
                runs.for_each_run(pointers(args.a, args.b), [&](const Pointers &at, int64_t count) {
                    Block a, b;
                    int64_t equal = 0;
                    for (int64_t done = 0, length; done < count; done += length) {
                        length = std::min(most, count - done);
                        equal += count_equal(
                            gather.dense({at[0] + done * a_step, a_step}, length, a),
                            gather.dense({at[1] + done * b_step, b_step}, length, b), length);
                    }
                    total.fetch_add(equal, std::memory_order_relaxed);
                });
                *static_cast<int64_t *>(args.out) = total;
            }};
}

// Two loops: over the elements of dx, and for each of those over its copies in dy.
Kernel<RepeatBackPlan> CpuBackend::prepare(const RepeatBackPlan &plan) const {
    const Tensor &dx = plan.dx;
    if (dx.count == plan.dy.count) {
        const Copy copy(*this, dx, plan.dy);
        return {0, [=](const OneInput &args, Launch) { copy(args.out, args.in); }};
    }
    WorkspaceLayout workspace;
    const StagedInput dy(*this, workspace, plan.dy, Staged::kDense);
    std::vector<Loop::Axis> kept_axes, copy_axes;
    for (int axis = -plan.dy.rank(); axis < 0 && !dx.empty(); ++axis) {
        const int64_t tile = dx.length(axis), step = dy.layout().step(axis);
        kept_axes.push_back({tile, {tile > 1 ? dx.step(axis) : 0, step}});
        copy_axes.push_back({plan.dy.shape[axis] / tile, {tile * step}});
    }
    const double bytes_each =
        double(plan.dy.count) / std::max<int64_t>(dx.count, 1) * dx.element_bytes;
    const Traversal kept(*this, Loop(kept_axes, Loop::kRowMajor), bytes_each);
    const Traversal copies(Loop(copy_axes, Loop::kRowMajor));
    const Transfer narrow(isa_, dx.dtype, INFINI_DTYPE_F64);
    const AddRowsFn add_rows = reduce_kernels(isa_).add_rows(dx.dtype);
    const SumFn sum_run = reduce_kernels(isa_).sum(dx.dtype);

    // dy is dense, so one of the two loops is dense in it.
    const auto add_columns = [=](const Pointers &at, int64_t columns) {
        for (int64_t column = 0; column < columns; column += RowSum::kMaxColumns) {
            const int64_t count = std::min(RowSum::kMaxColumns, columns - column);
            RowSum sum(add_rows, count);
            copies.for_each_item(pointers(at[1] + column * kept.step(1)),
                                 [&](const Pointers &copy) { sum.add(copy[0]); });
            narrow({at[0] + column * kept.step(0), kept.step(0)}, sum.finish(), count);
        }
    };
    const auto add_runs = [=](const Pointers &at) {
        double sum = 0;
        copies.for_each_run(pointers(at[1]), [&](const Pointers &run, int64_t count) {
            sum += sum_run(run[0], count);
        });
        narrow({at[0], 0}, {pointers(&sum)[0], 0}, 1);
    };
    const bool by_columns = kept.step(1) == dx.element_bytes && !plan.dy.empty();
    return {workspace.size(), [=](const OneInput &args, Launch launch) {
                const Pointers base = pointers(args.out, dy.read(args.in, launch));
                if (by_columns)
                    kept.for_each_run(base, add_columns);
                else
                    kept.for_each_item(base, add_runs);
            }};
}

} // namespace infiniop::cpu
