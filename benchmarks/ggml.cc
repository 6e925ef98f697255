// The parts of driving ggml that need its structs. ggml.py calls the operators themselves.
#include <ggml-cpu.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

namespace {

struct Computation {
    ggml_cgraph *graph;
    ggml_cplan plan;
    std::vector<uint8_t> work;
};

// One pool of each size for the whole process, as llama.cpp keeps one for a model.
ggml_threadpool *pool_of(int threads) {
    static std::map<int, ggml_threadpool *> pools;
    ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
    ggml_threadpool *&pool = pools[threads];
    return pool ? pool : pool = ggml_threadpool_new(&parameters);
}

} // namespace

// Holds tensors and graphs, but none of their data.
extern "C" void *create_context() {
    ggml_cpu_init();
    return ggml_init({1 << 20, nullptr, true});
}

extern "C" void destroy_context(void *context) { ggml_free(static_cast<ggml_context *>(context)); }

// GGML_TYPE_COUNT if no type has that name.
extern "C" int type_named(const char *name) {
    int type = 0;
    for (; type < GGML_TYPE_COUNT; ++type)
        if (const char *own = ggml_type_name(ggml_type(type)); own && !strcmp(own, name)) break;
    return type;
}

// Four lengths and four steps in bytes, innermost first. NULL steps are those of a dense tensor.
extern "C" void *wrap(void *context, int type, const int64_t *lengths, const size_t *steps,
                      void *data) {
    ggml_tensor *tensor =
        ggml_new_tensor(static_cast<ggml_context *>(context), ggml_type(type), 4, lengths);
    if (steps) std::copy_n(steps, 4, tensor->nb);
    tensor->data = data;
    return tensor;
}

extern "C" size_t bytes_of(void *tensor) { return ggml_nbytes(static_cast<ggml_tensor *>(tensor)); }

// A graph that computes `result` into `data`, `repeats` times over.
extern "C" void *create_computation(void *context, void *result, void *data, int repeats,
                                    int threads) {
    auto *node = static_cast<ggml_tensor *>(result);
    node->data = data;
    ggml_cgraph *graph =
        ggml_new_graph_custom(static_cast<ggml_context *>(context), repeats + 8, false);
    ggml_build_forward_expand(graph, node);
    for (int i = 1; i < repeats; ++i)
        ggml_graph_add_node(graph, node);
    auto *computation =
        new Computation{graph, ggml_graph_plan(graph, threads, pool_of(threads)), {}};
    computation->work.resize(computation->plan.work_size);
    computation->plan.work_data = computation->work.data();
    return computation;
}

extern "C" void destroy_computation(void *opaque) { delete static_cast<Computation *>(opaque); }

extern "C" void compute(void *opaque, size_t passes) {
    auto &[graph, plan, work] = *static_cast<Computation *>(opaque);
    for (size_t pass = 0; pass < passes; ++pass)
        GGML_ASSERT(ggml_graph_compute(graph, &plan) == GGML_STATUS_SUCCESS);
}
