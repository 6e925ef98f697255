// The layouts that the plug-in shares with ggml. Most are private to ggml, so host.cc accepts only
// versions that are known to have them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace infiniop::ggml {

struct Buffer;
struct BufferType;
struct Device;

// GGUF stores these numbers, so they never change. Operators' numbers do.
enum Type : int { kF32 = 0, kF16 = 1, kI32 = 26, kBF16 = 30 };
enum Status : int { kSuccess = 0, kNoMemory = -2 };
constexpr int kCpuDevice = 0, kUsedForWeights = 1;

// ggml_tensor. Its axes are innermost first, and its strides are in bytes.
struct Tensor {
    static constexpr int kRank = 4, kSources = 10, kParameters = 16;

    Type type;
    Buffer *buffer;
    int64_t lengths[kRank];
    size_t strides[kRank];
    int op;
    int32_t parameters[kParameters];
    int32_t flags;
    Tensor *sources[kSources];
    Tensor *view_of;
    size_t view_offset;
    void *data;
    char name[64];
    void *extra; // for the owner of `buffer`
    void *spare; // padding, which ggml clears and never reads
};

// ggml_compute_params: one thread's part in computing a node.
struct ComputeThread {
    int index, count;
    size_t scratch_bytes;
    void *scratch, *pool;
    bool wants_reference; // of ggml's own plain kernels, as test-backend-ops does
};

// ggml::cpu::tensor_traits and ggml::cpu::extra_buffer_type. The order of the virtual functions is
// the ABI.
class NodeHook {
public:
    virtual ~NodeHook() = default;
    // Called on one thread for each node before a graph runs. False leaves the size to ggml.
    virtual bool scratch_bytes(int threads, const Tensor *node, size_t &bytes) = 0;
    // Called on all threads at once. If they return false, ggml computes the node.
    virtual bool compute(ComputeThread *thread, Tensor *node) = 0;
};
class CpuExtension {
public:
    virtual ~CpuExtension() = default;
    virtual bool supports(Device *device, const Tensor *node) = 0;
    virtual NodeHook *hook_for(const Tensor *node) = 0;
};

// ggml_backend_reg
struct Registry {
    int api_version;
    const char *(*name)(Registry *);
    size_t (*device_count)(Registry *);
    Device *(*device)(Registry *, size_t);
    void *(*find_function)(Registry *, const char *);
    void *context;
};

// The two backend ABIs differ in these tables. Slots that the plug-in leaves null have no type.
struct BufferTable2 {
    void (*free)(Buffer *);
    void *(*base)(Buffer *);
    Status (*place)(Buffer *, Tensor *); // called once a tensor has its address
    void *memset_tensor;
    void (*write)(Buffer *, Tensor *, const void *data, size_t offset, size_t bytes);
    void (*read)(Buffer *, const Tensor *, void *data, size_t offset, size_t bytes);
    void *write_2d, *read_2d, *copy;
    void (*clear)(Buffer *, uint8_t);
    void *reset;
};
struct BufferTable3 : BufferTable2 {
    void *write_many, *read_many, *copy_many;
};

struct BufferTypeTable2 {
    const char *(*name)(BufferType *);
    Buffer *(*allocate)(BufferType *, size_t bytes);
    size_t (*alignment)(BufferType *);
    void *max_size, *tensor_size, *is_host;
};
struct BufferTypeTable3 {
    const char *(*name)(BufferType *);
    Buffer *(*allocate)(BufferType *, size_t bytes);
    void *allocate_many;
    size_t (*alignment)(BufferType *);
    void *max_size, *tensor_size, *tensors_size, *is_host;
};

template <class BufferTableOf, class BufferTypeTable>
struct Abi {
    using BufferTable = BufferTableOf;
    struct BufferFields {
        BufferTable table;
        BufferType *type;
        void *context;
        size_t bytes;
    };
    struct BufferTypeFields {
        BufferTypeTable table;
        Device *device;
        CpuExtension *extension;
    };
};

// Calls visit(Abi<...>{}) for an `api_version` of 2 or 3.
template <class Visit>
auto with_abi(int api_version, Visit visit) {
    return api_version == 2 ? visit(Abi<BufferTable2, BufferTypeTable2>{})
                            : visit(Abi<BufferTable3, BufferTypeTable3>{});
}

} // namespace infiniop::ggml
