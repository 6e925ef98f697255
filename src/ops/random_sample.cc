#include "ops/random_sample.h"

#include "core/descriptor.h"

#include <infiniop/ops/random_sample.h>

#include <cmath>

namespace infiniop {

RandomSamplePlan::RandomSamplePlan(infiniopTensorDescriptor_t result_desc,
                                   infiniopTensorDescriptor_t logits_desc, bool is_batch)
    : result(output("result", result_desc)), logits(input("logits", logits_desc)),
      batched(is_batch) {
    logits.require_dtype(kFloats);
    logits.require_rank(batched ? 2 : 1);
    rows = batched ? logits.shape[0] : 1;
    vocabulary = logits.shape[-1];
    require(vocabulary >= 1 && vocabulary <= INFINIOP_MAX_VOCABULARY, kBadShape,
            "logits has shape {}, expected 1 to {} logits in a row", logits.shape,
            INFINIOP_MAX_VOCABULARY);
    require(rows <= INFINIOP_MAX_BATCH, kBadShape, "logits has shape {}, expected at most {} rows",
            logits.shape, INFINIOP_MAX_BATCH);
    logits.require_unit_last_stride();
    result.require_index_dtype(vocabulary);
    result.require_shape(batched ? Dims{rows} : Dims{}, logits);
    result_stride = batched ? result.strides[0] : 0;
    row_stride = batched ? logits.strides[0] : 0;
}

void RandomSamplePlan::check(const Args &args) const {
    require(args.batch_size == rows, kBadParam,
            "batch_size is {}, expected {} since logits has shape {}", args.batch_size, rows,
            logits.shape);
    if (rows == 0) return;
    non_null(args.topk, "topk");
    const auto require_each = [&](const char *name, const float *values, float most,
                                  const char *rule) {
        non_null(values, name);
        for (int64_t row = 0; row < rows; ++row) {
            if (values[row] >= 0 && values[row] <= most) continue;
            if (!batched) fail(kBadParam, "{} is {}, expected {}", name, values[row], rule);
            fail(kBadParam, "{} is {} in row {}, expected {}", name, values[row], row, rule);
        }
    };
    require_each("random_val", args.random_val, 1, "a value in [0, 1]");
    require_each("topp", args.topp, 1, "a value in [0, 1]");
    require_each("temperature", args.temperature, __FLT_MAX__, "a finite value of 0 or more");
}

void RandomSamplePlan::fail_row(int64_t row, RowFault fault) const {
    fail(kBadParam, "row {} of logits holds {}, so it has no token", row,
         fault == kRowHasNan ? "a NaN" : "nothing but -inf");
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateRandomSampleDescriptor(infiniopHandle_t handle,
                                                    infiniopRandomSampleDescriptor_t *desc,
                                                    infiniopTensorDescriptor_t result,
                                                    infiniopTensorDescriptor_t probs) {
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
                                                         infiniopTensorDescriptor_t result,
                                                         infiniopTensorDescriptor_t probs) {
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

infiniStatus_t infiniopGetRandomSampleWorkspaceSize(infiniopRandomSampleDescriptor_t desc,
                                                    size_t *size) {
    return infiniopGetWorkspaceSize(desc, size);
}

infiniStatus_t infiniopDestroyRandomSampleDescriptor(infiniopRandomSampleDescriptor_t desc) {
    return infiniopDestroyDescriptor(desc);
}
