#include "ops/random_sample.h"

#include "core/descriptor.h"
#include "core/read_once.h"

#include <infiniop/ops/random_sample.h>

namespace infiniop {

RandomSamplePlan::RandomSamplePlan(Desc result_desc, Desc logits_desc, bool is_batch)
    : result(output("result", result_desc)), logits(input("logits", logits_desc)) {
    logits.require_dtype(kFloats);
    logits.require_rank(is_batch ? 2 : 1);
    take_rows(logits, is_batch);
    result.require_index_dtype(vocabulary);
    result.require_shape(batched ? Dims{rows} : Dims{}, logits);
}

void RandomSamplePlan::check(const Args &args, const CallMemory &memory) const {
    require(args.batch_size == rows, kBadParam,
            "batch_size is {}, expected {} since logits has shape {}", args.batch_size, rows,
            logits.shape);
    if (rows == 0) return;
    non_null(args.topk, "topk");
    for (int64_t row = 0; row < rows; ++row) {
        const InRow where = {batched ? row : -1};
        require_in("random_val", non_null(args.random_val, "random_val")[row], where,
                   kUnitInterval);
        require_in("topp", non_null(args.topp, "topp")[row], where, kUnitInterval);
        require_in("temperature", non_null(args.temperature, "temperature")[row], where,
                   kNotNegative);
    }
    memory.require_unwritten("random_val", args.random_val, rows * sizeof(float));
    memory.require_unwritten("topp", args.topp, rows * sizeof(float));
    memory.require_unwritten("topk", args.topk, rows * sizeof(int));
    memory.require_unwritten("temperature", args.temperature, rows * sizeof(float));
}

int RandomSamplePlan::top_k(const Args &args, int64_t row) const {
    if (args.random_val[row] == 0 || args.topp[row] == 0 || args.temperature[row] == 0) return 1;
    const int k = read_once(args.topk[row]);
    return k > 0 && k < vocabulary ? k : int(vocabulary);
}

void RandomSamplePlan::fail_row(int64_t row, RowFault fault) const {
    fail(kBadParam, "row {} of logits holds {}, so it has no token", row,
         fault == kRowHasNan ? "a NaN" : "nothing but -inf");
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateRandomSampleDescriptor(infiniopHandle_t handle,
                                                    infiniopRandomSampleDescriptor_t *desc,
                                                    Desc result, Desc probs) {
    return create<RandomSamplePlan>("random_sample", handle, desc, result, probs, false);
}

infiniStatus_t infiniopRandomSample(infiniopRandomSampleDescriptor_t desc, void *workspace,
                                    size_t workspace_size, void *result, const void *probs,
                                    float random_val, float topp, int topk, float temperature,
                                    void *stream) {
    return run<RandomSamplePlan>("random_sample", desc, workspace, workspace_size, stream, result,
                                 probs, &random_val, &topp, &topk, &temperature, 1);
}

infiniStatus_t infiniopCreateRandomSampleBatchDescriptor(infiniopHandle_t handle,
                                                         infiniopRandomSampleDescriptor_t *desc,
                                                         Desc result, Desc probs) {
    return create<RandomSamplePlan>("random_sample_batch", handle, desc, result, probs, true);
}

infiniStatus_t infiniopRandomSampleBatch(infiniopRandomSampleDescriptor_t desc, void *workspace,
                                         size_t workspace_size, void *result, const void *probs,
                                         const float *random_val, const float *topp,
                                         const int *topk, const float *temperature, int batch_size,
                                         void *stream) {
    return run<RandomSamplePlan>("random_sample_batch", desc, workspace, workspace_size, stream,
                                 result, probs, random_val, topp, topk, temperature, batch_size);
}
