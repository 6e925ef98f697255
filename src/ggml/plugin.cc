// The entry points of libggml-infiniop.so. It loads as a backend, but has no device: it joins the
// extensions of ggml's CPU backend, which offers them each node on its own threads.
// docs/internals/ggml-plugin.md gives the reasons.
#include "ggml/crew.h"
#include "ggml/host.h"
#include "ggml/runner.h"
#include "ggml/weights.h"

#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace infiniop::ggml {
namespace {

class Extension final : public CpuExtension, NodeHook {
    // ggml asks only about nodes with a source in the weights' buffer type. Before loading, that is
    // a trial which decides where the weight goes. After it, any node can run, since what is not a
    // product has its sources unpacked.
    bool supports(Device *, const Tensor *node) override {
        for (const Tensor *source : node->sources)
            if (source && source->buffer && host.usage(source->buffer) == kUsedForWeights)
                return true;
        const Operator *op = operator_of(*node);
        return op && op->reads_packed && Weight::can_pack(*node->sources[0]);
    }

    NodeHook *hook_for(const Tensor *) override { return this; }

    bool scratch_bytes(int, const Tensor *node, size_t &) override {
        const Operator *op = operator_of(*node);
        for (int i = 0; i < Tensor::kSources; ++i) {
            const Tensor *source = node->sources[i];
            if (!source || (i == 0 && op && op->reads_packed && !source->view_of)) continue;
            if (Weight *weight = weight_of(*source)) weight->keep_plain();
        }
        return false; // ggml keeps room for its own kernels, in case the node is left to them.
    }

    bool compute(ComputeThread *thread, Tensor *node) override {
        const Operator *op = operator_of(*node);
        if (!op || (thread->wants_reference && !weight_of(*node->sources[0]))) return false;
        if (thread->index > 0) return Crew::serve(*node, thread->index);
        return Runner::lead(*op, *node, thread->count);
    }
};

bool flag(const char *name) {
    const char *set = std::getenv(name);
    const std::string value = set ? set : "";
    if (value.empty() || value == "0" || value == "1") return value == "1";
    throw Declined(std::string(name) + " is \"" + value + "\", expected 0 or 1");
}

// Returns the instruction set, unless ggml's kernels are likely to be the faster here.
std::string choose_isa(const Host &found) {
    infiniopHandle_t &handle = Weight::handle;
    const char *isa;
    if ((!handle && infiniopCreateHandleOnDevice(&handle, INFINI_DEVICE_CPU, 0)) ||
        infiniopGetIsa(handle, &isa))
        throw Declined(infiniLastError());
    if (flag("INFINIOP_GGML_FORCE")) return isa;

    const std::string advice = "; INFINIOP_GGML_FORCE=1 tries them anyway";
    if (std::string_view(isa) == "portable")
        throw Declined("its kernels are known to beat ggml's only with AVX2 or AVX-512" + advice);
    for (BufferType *type : *found.extensions)
        if (type && std::string_view(found.buffer_type_name(type)) == "AMX")
            throw Declined("ggml uses this processor's AMX, which infiniop's kernels lack" +
                           advice);
    return isa;
}

// Returns the line that says so. Throws Declined, having changed nothing in ggml.
std::string join(const Host &found) {
    const std::string isa = choose_isa(found);
    Runner::verbose = flag("INFINIOP_GGML_VERBOSE");
    host = found;
    number_operators();
    const std::string line = "active in ggml " + host.version + ", with " + isa + " kernels";

    // Never destroyed, since the host may compute while the process exits.
    BufferType *type = make_weights_buffer_type(new Extension);
    std::vector<BufferType *> &extensions = *host.extensions;
    extensions.insert(extensions.begin(), type);
    if (*host.offered_extensions(host.cpu) != type) {
        extensions.erase(extensions.begin());
        throw Declined("it must be loaded before the first model");
    }
    return line;
}

std::mutex status_mutex;
char status_line[512];
bool joined = false;

// ggml may load a backend many times. The outcome is printed whenever it is news.
bool activate(const void *caller) noexcept {
    const std::lock_guard lock(status_mutex);
    char line[sizeof status_line];
    bool active = true;
    try {
        const Host found = Host::find(caller);
        if (joined && found.extensions == host.extensions) return true;
        if (joined) throw Declined("it already serves another copy of ggml in this process");
        std::snprintf(line, sizeof line, "%s", join(found).c_str());
        joined = true;
    } catch (const std::exception &reason) {
        std::snprintf(line, sizeof line, "not active: %s", reason.what());
        active = false;
    }
    if (std::strcmp(line, status_line) != 0) std::fprintf(stderr, "infiniop: %s\n", line);
    std::strcpy(status_line, line);
    return active;
}

} // namespace
} // namespace infiniop::ggml

using namespace infiniop::ggml;

INFINI_API_BEGIN

// ggml passes over a backend that scores 0, without an error.
int ggml_backend_score(void) { return activate(__builtin_return_address(0)); }

Registry *ggml_backend_init(void) {
    if (!activate(__builtin_return_address(0))) return nullptr;
    static Registry registry = {host.api_version,
                                [](Registry *) { return "infiniop"; },
                                [](Registry *) { return size_t(0); },
                                [](Registry *, size_t) -> Device * { return nullptr; },
                                nullptr,
                                nullptr};
    return &registry;
}

INFINI_API_END
