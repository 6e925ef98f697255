#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/attention_kernels.h"
#include "ops/attention.h"

namespace infiniop::cpu {

Kernel<RopePlan> CpuBackend::prepare(const RopePlan &plan) const {
    WorkspaceLayout workspace;
    const StagedOutput y(*this, workspace, plan.y, Staged::kDenseRows);
    const StagedInput x(*this, workspace, plan.x, Staged::kDenseRows);
    const Tensor y_tokens = y.layout().row_starts().row_starts(),
                 x_tokens = x.layout().row_starts().row_starts();
    const int64_t heads = plan.x.shape[-2], pairs = plan.x.shape[-1] / 2;
    const Traversal tokens(*this,
                           Loop({plan.x.length(-4), plan.x.shape[-3]},
                                {y_tokens, x_tokens, plan.pos}, Loop::kRowMajor),
                           4.0 * heads * pairs * sizeof(float) + kRowOverheadBytes);
    const RopeFn turn = rope_kernels(isa_).rope(plan.x.dtype, plan.sin.dtype, plan.adjacent);

    return {workspace.size(), [=, &plan](const RopePlan::Args &args, Launch launch) {
                check_ids(plan.pos, args.pos, plan.sin.shape[0]);
                const Pointers base =
                    pointers(y.target(args.y, launch), x.read(args.x, launch), args.pos);
                tokens.for_each_item(base, [&](const Pointers &at) {
                    const int64_t pos =
                        bounded(load_integer(plan.pos, at[2], 0), plan.sin.shape[0]);
                    turn({at[0], y.layout().step(-2)}, {at[1], x.layout().step(-2)}, heads,
                         row_at(plan.sin, args.sin, pos), row_at(plan.cos, args.cos, pos), pairs);
                });
                y.flush(args.y, launch);
            }};
}

} // namespace infiniop::cpu
