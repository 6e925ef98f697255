// Graphs on the CPU. A graph and its executable form are both a list of calls.
#include "core/error.h"

#include <infinirt.h>

#include <pthread.h>

#include <cstring>
#include <memory>
#include <vector>

using namespace infiniop;

namespace {

struct Node {
    infiniStatus_t (*call)(void *);
    std::shared_ptr<void> data;
};
using Graph = std::vector<Node>;

// Each thread's open graph. With thread_local, glibc would allocate on first use, and abort if it
// could not.
class OpenGraphs {
public:
    OpenGraphs()
        : error_(
              pthread_key_create(&key_, [](void *graph) { delete static_cast<Graph *>(graph); })) {}

    Graph *mine() const {
        return error_ ? nullptr : static_cast<Graph *>(pthread_getspecific(key_));
    }
    void open() const {
        auto graph = std::make_unique<Graph>();
        const int error = error_ ? error_ : pthread_setspecific(key_, graph.get());
        require(!error, INFINI_STATUS_INTERNAL_ERROR, "cannot keep a graph for this thread: {}",
                std::strerror(error));
        graph.release();
    }
    void forget() const { pthread_setspecific(key_, nullptr); }

private:
    pthread_key_t key_;
    int error_;
};
const OpenGraphs open_graphs;

Graph &open_graph() {
    require(infinirtIsCapturing(), kBadParam,
            "this thread is not capturing, expected BeginCapture first");
    return *open_graphs.mine();
}

const Graph &as_graph(void *graph, const char *name) {
    return *static_cast<const Graph *>(non_null(graph, name));
}

} // namespace

int infinirtIsCapturing(void) { return open_graphs.mine() != nullptr; }

infiniStatus_t infinirtStreamBeginCapture(infinirtStream_t, infinirtStreamCaptureMode_t mode) {
    return guard(__func__, [&] {
        infiniDevice_t device;
        infinirtGetDevice(&device, nullptr);
        require(device == INFINI_DEVICE_CPU, INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED,
                "the current device is {}, but only the CPU captures graphs", device);
        require(unsigned(mode) <= INFINIRT_STREAM_CAPTURE_MODE_RELAXED, kBadParam,
                "mode is {}, expected an infinirtStreamCaptureMode_t", int(mode));
        require(!infinirtIsCapturing(), kBadParam,
                "this thread is already capturing, expected EndCapture first");
        open_graphs.open();
    });
}

infiniStatus_t infinirtCaptureCall(infiniStatus_t (*call)(void *), void (*release)(void *),
                                   void *data) {
    return guard(__func__, [&] {
        const std::shared_ptr<void> owned(data, [release](void *held) {
            if (release) release(held);
        });
        open_graph().push_back({non_null(call, "call"), owned});
    });
}

infiniStatus_t infinirtStreamEndCapture(infinirtStream_t, infinirtGraph_t *graph) {
    return guard(__func__, [&] {
        // The capture ends even if this call fails: nothing else could end it.
        std::unique_ptr<Graph> ended(&open_graph());
        open_graphs.forget();
        non_null(graph, "graph");
        *graph = ended.release();
    });
}

infiniStatus_t infinirtGraphInstantiate(infinirtGraphExec_t *exec, infinirtGraph_t graph,
                                        infinirtGraphNode_t *node, char *log, size_t log_size) {
    return guard(__func__, [&] {
        non_null(exec, "exec");
        *exec = new Graph(as_graph(graph, "graph"));
        if (node) *node = nullptr;
        if (log && log_size) *log = '\0';
    });
}

infiniStatus_t infinirtGraphLuanch(infinirtGraphExec_t exec, infinirtStream_t) {
    infiniStatus_t status = INFINI_STATUS_SUCCESS;
    const infiniStatus_t refusal = guard(__func__, [&] {
        const Graph &nodes = as_graph(exec, "exec");
        if (infinirtIsCapturing()) {
            open_graph().insert(open_graph().end(), nodes.begin(), nodes.end());
            return;
        }
        for (auto node = nodes.begin(); node != nodes.end() && !status; ++node)
            status = node->call(node->data.get());
    });
    return refusal ? refusal : status;
}

infiniStatus_t infinirtGraphDestroy(infinirtGraph_t graph) {
    delete static_cast<Graph *>(graph);
    return INFINI_STATUS_SUCCESS;
}

infiniStatus_t infinirtGraphExecDestroy(infinirtGraphExec_t exec) {
    return infinirtGraphDestroy(exec);
}
