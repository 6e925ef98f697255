#pragma once

#include "ops/request.h"

namespace infiniop {

using BatchOptions = infiniopSampleBatchOptions_t;

template <>
struct ParamsTraits<BatchOptions> {
    static constexpr size_t kFirstSize = offsetof(BatchOptions, scores) + sizeof(float *);
    static constexpr BatchOptions defaults() { return {}; }
};

// One request's share of a call.
struct Turn {
    Request *request; // NULL for an idle row
    SampleParams params;
    History *history; // NULL if the step has tokens of its own
    infiniStatus_t status;
    // A backend sets these two.
    int32_t outcome; // a token or a RowFault
    float state;

    bool is_drawn() const { return request && status == INFINI_STATUS_SUCCESS; }
};

// The requests of a call, held from their checks to their steps.
struct Batch {
    const RequestLock &requests;
    BatchOptions options;
    std::vector<Turn> turns;
};

// Its tensors are those of the first row.
struct SampleBatchPlan : SamplerPlan {
    struct Args {
        int64_t *tokens;
        const void *logits;
        int64_t row_stride;
        Batch *batch;
    };

    explicit SampleBatchPlan(Desc row);
    // Also makes the turns.
    void check(const Args &args, const CallMemory &memory) const;
    // A backend calls this once all rows are written: the requests take their steps.
    void finish(const Args &args) const;

    Operand tokens, logits;

private:
    void check_memory(const Args &args, const CallMemory &memory) const;
    void prepare(Turn &turn, const BatchOptions &options, size_t row, InRow where) const;
};

} // namespace infiniop
