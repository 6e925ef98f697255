#include "ggml/runner.h"

#include "ggml/crew.h"
#include "ggml/host.h"
#include "ggml/weights.h"

#include <cstdio>
#include <utility>

namespace infiniop::ggml {
namespace {

// A model has a dozen distinct calls for each size of batch and of cache.
constexpr size_t kMostCalls = 1024;

thread_local Crew crew;

// What holds for every operator. Returns why the node stays with ggml, or null.
const char *check_node(const Operator &op, const Tensor &node) {
    for (int i = op.parameters; i < Tensor::kParameters; ++i)
        if (node.parameters[i] != 0) return "it has a parameter that is not known";
    for (int i = 0; i < Tensor::kSources; ++i) {
        const Tensor *source = node.sources[i];
        if (!source) continue;
        if (i >= op.sources) return "it has an input that is not known";
        if (source->buffer && !weight_of(*source) && !host.is_host_memory(source->buffer))
            return "ggml has repacked an input";
    }
    return nullptr;
}

void report(const Operator &op, const Tensor &node, const char *refusal) {
    if (!Runner::verbose) return;
    std::string text = op.name;
    for (const Tensor *source : node.sources) {
        if (!source) continue;
        text += (is_packed(*source) ? " packed " : " ") + std::string(host.type_name(source->type));
        for (int axis = 0; axis < Tensor::kRank; ++axis)
            text += (axis ? "," : "[") + std::to_string(source->lengths[axis]);
        text += "]";
    }
    if (refusal)
        std::fprintf(stderr, "infiniop: leaves %s: %s\n", text.c_str(), refusal);
    else
        std::fprintf(stderr, "infiniop: takes %s\n", text.c_str());
}

} // namespace

bool Runner::lead(const Operator &op, Tensor &node, int threads) noexcept {
    return crew.lead(node, threads, [&] {
        Weight *weight = weight_of(*node.sources[0]);
        try {
            const auto held = weight ? weight->hold_form() : std::shared_lock<std::shared_mutex>();
            if (of_this_thread().run(op, node, threads)) return true;
        } catch (const std::bad_alloc &) { // ggml has its memory already.
        }
        if (weight) weight->keep_plain();
        return false;
    });
}

// A host may compute in a destructor or an exit handler, after its thread's runner has gone. The
// thread then gets another, which is left to the system.
Runner &Runner::of_this_thread() {
    thread_local Runner *runner = nullptr;
    struct Owner {
        ~Owner() { delete std::exchange(runner, nullptr); }
    };
    if (!runner) {
        runner = new Runner;
        thread_local Owner owner;
    }
    return *runner;
}

bool Runner::run(const Operator &op, const Tensor &node, int threads) {
    Call call = {node.op, std::min(threads, INFINIOP_MAX_THREADS), {}, {}};
    const char *refusal = check_node(op, node);
    if (!refusal) refusal = op.translate(call, node);
    if (refusal) {
        report(op, node, refusal);
        return false;
    }

    if (prepared_.size() == kMostCalls) prepared_.clear();
    const auto [entry, is_new] = prepared_.try_emplace(call);
    Prepared &prepared = entry->second;
    if (is_new) report(op, node, prepare(prepared, op, call) ? infiniLastError() : nullptr);
    if (!prepared.descriptor) return false;

    if (workspace_bytes_ < prepared.workspace_bytes) {
        workspace_.reset();
        workspace_bytes_ = 0;
        workspace_.reset(new std::byte[prepared.workspace_bytes]);
        workspace_bytes_ = prepared.workspace_bytes;
    }
    void *data[Call::kTensors] = {node.data};
    for (int i = 0; i < op.sources; ++i)
        data[1 + i] = node.sources[i] ? node.sources[i]->data : nullptr;
    const infiniStatus_t status =
        op.run(prepared.descriptor, workspace_.get(), workspace_bytes_, data);
    if (status) report(op, node, infiniLastError());
    return !status;
}

infiniStatus_t Runner::prepare(Prepared &prepared, const Operator &op, const Call &call) {
    infiniStatus_t status = INFINI_STATUS_SUCCESS;
    if (!handle_) status = infiniopCreateHandleOnDevice(handle_.slot(), INFINI_DEVICE_CPU, 0);
    if (!status) status = infiniopSetParallelFor(handle_, Crew::parallel_for, &crew);
    if (!status) status = infiniopSetThreadCount(handle_, call.threads);
    client::TensorDescriptor tensors[Call::kTensors];
    for (int i = 0; i < Call::kTensors && !status; ++i)
        status = call.tensors[i].describe(tensors[i]);
    if (!status) status = op.create(handle_, prepared.descriptor.slot(), tensors, call);
    if (!status) status = infiniopGetWorkspaceSize(prepared.descriptor, &prepared.workspace_bytes);
    return status;
}

} // namespace infiniop::ggml
