#include "ops/sample_batch.h"

#include "core/descriptor.h"
#include "core/overlap.h"

#include <cmath>

namespace infiniop {
namespace {

InfiniopTensorDescriptor one_token(Dims{}, INFINI_DTYPE_I64);

// The arrays that a call writes, which nothing else of it may overlap.
class Written {
public:
    template <class T>
    void add(const char *name, const T *array, __int128_t length) {
        if (!array) return;
        require(uintptr_t(array) % sizeof(T) == 0, kBadParam,
                "{} is at {}, expected an address aligned to its {}-byte elements", name,
                static_cast<const void *>(array), sizeof(T));
        require(length * sizeof(T) <= INFINIOP_MAX_EXTENT, kBadShape,
                "{} would have more than {} bytes", name, INFINIOP_MAX_EXTENT);
        const ByteRange bytes = {0, int64_t(length * sizeof(T))};
        require_apart(name, array, bytes);
        arrays_[count_++] = {name, array, bytes};
    }

    void require_apart(const char *name, const void *array, ByteRange bytes) const {
        for (int i = 0; array && i < count_; ++i)
            require(!ranges_meet(array, bytes, arrays_[i].data, arrays_[i].bytes), kBadParam,
                    "{} at {} overlaps {} at {}", name, array, arrays_[i].name, arrays_[i].data);
    }

private:
    struct Array {
        const char *name;
        const void *data;
        ByteRange bytes;
    } arrays_[11] = {};
    int count_ = 0;
};

} // namespace

SampleBatchPlan::SampleBatchPlan(Desc row)
    : tokens(output("tokens", &one_token)), logits(input("logits", row)) {
    logits.require_dtype(kFloats);
    logits.require_rank(1);
    take_rows(logits, false);
}

void SampleBatchPlan::check(const Args &args, const CallMemory &memory) const {
    Batch &batch = *args.batch;
    const BatchOptions &options = batch.options;
    const size_t count = batch.requests.size();
    require(!options.top_tokens == !options.top_logprobs, INFINI_STATUS_NULL_POINTER,
            "one of top_tokens and top_logprobs is NULL, expected both or neither");
    if (options.masks) non_null(options.mask_words, "mask_words");
    if (options.overrides) ParamsArray<SampleParams>(options.overrides, count).check(count);

    batch.turns.resize(count);
    for (size_t row = 0; row < count; ++row) {
        Turn &turn = batch.turns[row];
        turn.request = batch.requests[row];
        if (!turn.request) continue;
        try {
            prepare(turn, options, row, {count > 1 ? int64_t(row) : -1});
        } catch (const Error &error) {
            if (!options.status) throw;
            turn.status = error.status;
            turn.request->last_step = error;
        }
    }
    check_memory(args, memory);
}

void SampleBatchPlan::prepare(Turn &turn, const BatchOptions &options, size_t row,
                              InRow where) const {
    History &history = turn.request->history();
    history.reserve(1);
    SampleParams &params = turn.params = turn.request->params();
    turn.history = &history;
    if (options.overrides) {
        const SampleParams own = params;
        params = ParamsArray<SampleParams>(options.overrides, row + 1)[row];
        check_params(params, vocabulary, where);
        params.step += own.step;
        if (std::isnan(params.state)) params.state = own.state;
        if (params.prompt || params.history) turn.history = nullptr;
        if (!params.prompt) {
            params.prompt = own.prompt;
            params.prompt_length = own.prompt_length;
        }
        if (!params.history) {
            params.history = own.history;
            params.history_length = own.history_length;
        }
    }
    if (options.masks && options.masks[row]) {
        params.mask = options.masks[row];
        params.mask_words = options.mask_words[row];
    }
    check_members(params, vocabulary, where);
    check_tokens("bias", params.bias_tokens, params.bias_length, 0, vocabulary, where);
    const int32_t greatest = history.greatest();
    if (turn.history) check_tokens("history", &greatest, 1, -1, vocabulary, where);
}

void SampleBatchPlan::check_memory(const Args &args, const CallMemory &memory) const {
    const BatchOptions &options = args.batch->options;
    const __int128_t count = args.batch->turns.size();
    Written written;
    written.add("the workspace", static_cast<const std::byte *>(memory.workspace),
                memory.workspace_bytes);
    written.add("tokens", args.tokens, count);
    written.add("status", options.status, count);
    written.add("logprobs", options.logprobs, count);
    written.add("top_tokens", options.top_tokens, count * options.top_count);
    written.add("top_logprobs", options.top_logprobs, count * options.top_count);
    written.add("probs", options.probs, count * vocabulary);
    written.add("scores", options.scores, count * vocabulary);
    written.add("entropy", options.entropy, count);
    written.add("rank", options.rank, count);
    written.add("kept", options.kept, count * divide_up(vocabulary, 32));

    const __int128_t reach = (count - 1) * args.row_stride * logits.element_bytes;
    require(reach >= -INFINIOP_MAX_EXTENT && reach <= INFINIOP_MAX_EXTENT, kBadStrides,
            "row_stride is {}, expected the rows to span at most {} bytes", args.row_stride,
            INFINIOP_MAX_EXTENT);
    written.require_apart(
        "logits", args.logits,
        {std::min<int64_t>(reach, 0), std::max<int64_t>(reach, 0) + logits.bytes.end});
    for (const Turn &turn : args.batch->turns) {
        if (!turn.is_drawn()) continue;
        for_each_array(turn.params, [&](const char *name, const void *array, size_t length) {
            if (length > 0) written.require_apart(name, array, {0, int64_t(4 * length)});
        });
    }
}

void SampleBatchPlan::finish(const Args &args) const {
    Batch &batch = *args.batch;
    for (size_t row = 0; row < batch.turns.size(); ++row) {
        const Turn &turn = batch.turns[row];
        if (!turn.is_drawn()) continue;
        try {
            if (turn.outcome < 0) fail_row(row, RowFault(turn.outcome));
            turn.request->last_step.status = INFINI_STATUS_SUCCESS;
        } catch (const Error &error) {
            if (!batch.options.status) throw;
            turn.request->last_step = error;
        }
    }
    for (const Turn &turn : batch.turns)
        if (turn.outcome >= 0) turn.request->take_step(turn.outcome, turn.state);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateSampleBatchDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc, Desc row) {
    return create<SampleBatchPlan>("sample_batch", handle, desc, row);
}

infiniStatus_t infiniopSampleBatch(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, int64_t *tokens, const void *logits,
                                   ptrdiff_t row_stride, const infiniopRequest_t *requests,
                                   size_t count, const infiniopSampleBatchOptions_t *options,
                                   void *stream) {
    if (count == 0) return INFINI_STATUS_SUCCESS;
    infiniStatus_t ran = INFINI_STATUS_SUCCESS;
    const infiniStatus_t held = guard("sample_batch", [&] {
        const RequestLock lock(requests, count);
        Batch batch = {lock, options ? read_params(options) : BatchOptions{}, {}};
        ran = run<SampleBatchPlan>("sample_batch", desc, workspace, workspace_size, stream, tokens,
                                   logits, int64_t(row_stride), &batch);
    });
    return held != INFINI_STATUS_SUCCESS ? held : ran;
}
