#include "ops/random_sample.h"

#include "cpu/backend.h"
#include "cpu/layout/elements.h"
#include "cpu/ops/first_fault.h"
#include "cpu/ops/sampling_kernels.h"
#include "ops/sample_params.h"

namespace infiniop::cpu {

Kernel<RandomSamplePlan> CpuBackend::prepare(const RandomSamplePlan &plan) const {
    const SamplingKernels &kernels = sampling_kernels(isa_);
    const int size = int(plan.vocabulary);
    const size_t scratch_bytes = kernels.scratch_bytes(plan.logits.dtype, size, false);
    const Team team = team_for_sampling(plan.rows, size);

    const auto run = [=, &plan, &kernels](const RandomSamplePlan::Args &args, Launch launch) {
        FirstFault failed;
        team.for_each(plan.rows, [&](int64_t row, int member) {
            SampleParams params = ParamsTraits<SampleParams>::defaults();
            params.order = INFINIOP_SAMPLE_ORDER_JOINT;
            params.random_source = INFINIOP_RANDOM_GIVEN;
            params.uniform = args.random_val[row];
            params.temperature = args.temperature[row];
            params.top_p = args.topp[row];
            params.top_k = plan.top_k(args, row);
            const void *logits =
                element_at(plan.logits, args.logits, row * plan.row_stride(plan.logits));
            const int32_t token =
                kernels.draw({logits, plan.logits.dtype, size}, rule_of(params, size),
                             launch.workspace + member * scratch_bytes);
            failed.note(row, token);
            store_integer(plan.result, args.result, row * plan.row_stride(plan.result),
                          std::max(token, -1));
        });
        if (failed) plan.fail_row(failed.row(), failed.fault());
    };
    return {team.size() * scratch_bytes, run};
}

} // namespace infiniop::cpu
