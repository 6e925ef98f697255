#include "ops/softmax.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/attention_kernels.h"

namespace infiniop::cpu {

// Along any axis but a dense one, staging transposes the tensor.
Kernel<SoftmaxPlan> CpuBackend::prepare(const SoftmaxPlan &plan) const {
    const infiniDtype_t dtype = plan.y.dtype == plan.x.dtype ? plan.x.dtype : INFINI_DTYPE_F32;
    WorkspaceLayout workspace;
    const StagedOutput y(*this, workspace, plan.y.along(plan.axis), Staged::kDenseRows, dtype);
    const StagedInput x(*this, workspace, plan.x.along(plan.axis), Staged::kDenseRows, dtype);
    const int64_t rows = x.layout().row_count(), width = x.layout().shape[-1];
    // An exponential takes as long as streaming some 24 bytes.
    const Team team = team_for(rows, rows * (24.0 * width + kRowOverheadBytes));
    const SoftmaxKernels &kernels = softmax_kernels(isa_);
    const SoftmaxFn softmax =
        plan.kind == SoftmaxKind::kLog ? kernels.log_softmax(dtype) : kernels.softmax(dtype);
    // Each row of a causal square sees one more column than the row before.
    const int64_t side = plan.kind == SoftmaxKind::kCausal ? plan.x.shape[-2] : 1;

    return {workspace.size(), [=](const OneInput &args, Launch launch) {
                void *out = y.target(args.out, launch);
                const void *in = x.read(args.in, launch);
                team.for_ranges(rows, [&](int64_t begin, int64_t end, int) {
                    for (int64_t row = begin; row < end; ++row) {
                        const int64_t hidden = side > 1 ? side - 1 - row % side : 0;
                        void *to = row_at(y.layout(), out, row);
                        softmax(to, row_at(x.layout(), in, row), width - hidden);
                        if (hidden)
                            std::memset(element_at(y.layout(), to, width - hidden), 0,
                                        hidden * y.layout().element_bytes);
                    }
                });
                y.flush(args.out, launch);
            }};
}

} // namespace infiniop::cpu
