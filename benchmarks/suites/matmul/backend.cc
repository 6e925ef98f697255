// What products need of ggml beyond ../../ggml.cc: repacked weights, and a graph of many results.
#include <ggml-backend.h>
#include <ggml-cpu.h>

#include <cstdio>

namespace {

struct Products {
    ggml_backend_t backend;
    ggml_backend_graph_plan_t plan;
    ggml_context *context;
};

void log_problems(ggml_log_level level, const char *text, void *) {
    if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

} // namespace

// An empty buffer of the first extra type that takes this product's weights, which is how llama.cpp
// chooses; or NULL.
extern "C" void *create_repack_buffer(void *product) {
    auto *node = static_cast<ggml_tensor *>(product);
    ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(cpu, 0);
    const auto extra_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts"));
    for (ggml_backend_buffer_type_t *type = extra_types(device); type && *type; ++type) {
        ggml_backend_buffer_t buffer = node->src[0]->buffer =
            ggml_backend_buft_alloc_buffer(*type, 64);
        const bool supported = ggml_backend_dev_supports_op(device, node);
        node->src[0]->buffer = nullptr;
        if (supported) return buffer;
        ggml_backend_buffer_free(buffer);
    }
    return nullptr;
}

extern "C" void destroy_buffer(void *buffer) {
    ggml_backend_buffer_free(static_cast<ggml_backend_buffer_t>(buffer));
}

extern "C" size_t repacked_bytes(void *buffer, void *weights) {
    return ggml_backend_buffer_get_alloc_size(static_cast<ggml_backend_buffer_t>(buffer),
                                              static_cast<ggml_tensor *>(weights));
}

// Moves the weights to `to`, in the buffer's layout. Its own memory would lack the huge pages that
// the other contenders have.
extern "C" void repack(void *buffer, void *weights, void *to) {
    auto *tensor = static_cast<ggml_tensor *>(weights);
    const void *from = tensor->data;
    tensor->buffer = static_cast<ggml_backend_buffer_t>(buffer);
    tensor->data = to;
    ggml_log_set(log_problems, nullptr); // or it prints a line for every tensor
    GGML_ASSERT(ggml_backend_buffer_init_tensor(tensor->buffer, tensor) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_set(tensor, from, 0, ggml_nbytes(tensor));
}

// One graph that computes each of `nodes` into `y`.
extern "C" void *create_products(void **nodes, size_t count, void *y, int threads) {
    const size_t size = 2 * count + 1; // the leaves: the weights, any ids, and x
    ggml_context *context = ggml_init({ggml_graph_overhead_custom(size, false), nullptr, true});
    ggml_cgraph *graph = ggml_new_graph_custom(context, size, false);
    for (size_t i = 0; i < count; ++i) {
        auto *node = static_cast<ggml_tensor *>(nodes[i]);
        node->data = y;
        ggml_build_forward_expand(graph, node);
    }
    ggml_backend_t backend = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(backend, threads);
    return new Products{backend, ggml_backend_graph_plan_create(backend, graph), context};
}

extern "C" void destroy_products(void *opaque) {
    auto *products = static_cast<Products *>(opaque);
    ggml_backend_graph_plan_free(products->backend, products->plan);
    ggml_backend_free(products->backend);
    ggml_free(products->context);
    delete products;
}

extern "C" void compute_products(void *opaque, size_t passes) {
    const auto &[backend, plan, context] = *static_cast<Products *>(opaque);
    for (size_t pass = 0; pass < passes; ++pass)
        GGML_ASSERT(ggml_backend_graph_plan_compute(backend, plan) == GGML_STATUS_SUCCESS);
}
