#include "ggml/weights.h"

#include "ggml/host.h"
#include "ggml/layout.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>
#include <mutex>

namespace infiniop::ggml {
namespace {

// A tensor's `extra` points to one of these once it has been written.
constexpr struct {
    char plain, packed;
} kTags = {};

Tensor &owner_of(const Tensor &tensor) {
    return tensor.view_of ? *tensor.view_of : const_cast<Tensor &>(tensor);
}
const void *tag_of(const Tensor &tensor) {
    return __atomic_load_n(&owner_of(tensor).extra, __ATOMIC_ACQUIRE);
}
void set_tag(const Tensor &tensor, const char &tag) {
    __atomic_store_n(&owner_of(tensor).extra, &tag, __ATOMIC_RELEASE);
}

// Packs or unpacks whole rows of a dense weight.
class Conversion {
public:
    Conversion(const Tensor &weight, size_t rows, bool to_packed) {
        const size_t shape[] = {rows, size_t(weight.lengths[0])};
        infiniopHandle_t handle;
        client::TensorDescriptor to, from;
        const auto describe = [&](client::TensorDescriptor &tensor, bool packed) {
            return infiniopCreateTensorDescriptor(tensor.slot(), 2, shape, nullptr,
                                                  dtype_of(weight.type, packed));
        };
        if (client::thread_handle(&handle) || describe(to, to_packed) || describe(from, !to_packed))
            return;
        infiniopCreateCpyDescriptor(handle, copy_.slot(), to, from);
    }

    explicit operator bool() const { return copy_; }
    bool operator()(void *to, const void *from) const {
        return copy_ && !infiniopCpy(copy_, nullptr, 0, to, from, nullptr);
    }

private:
    client::Descriptor copy_;
};

size_t rows_of(const Tensor &weight) { return host.tensor_bytes(&weight) / weight.strides[1]; }

bool is_shared_mapping(uintptr_t first, uintptr_t last) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        unsigned long begin, end;
        char sharing;
        if (std::sscanf(line.c_str(), "%lx-%lx %*3c%c", &begin, &end, &sharing) == 3 && first < end)
            return begin <= first && last <= end && sharing == 's';
    }
    return false;
}

// Gives back the pages of a model's file that have been packed, or the process would hold each
// weight twice. A shared mapping keeps its contents, and reads them again if they are wanted.
void release_if_mapped(const void *data, size_t bytes) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), address = uintptr_t(data);
    const uintptr_t first = (address + page - 1) / page * page;
    const uintptr_t last = (address + bytes) / page * page;
    if (first < last && is_shared_mapping(first, last))
        madvise(reinterpret_cast<void *>(first), last - first, MADV_DONTNEED);
}

void write_weight(Buffer *, Tensor *tensor, const void *data, size_t offset, size_t bytes) {
    const bool is_whole = !tensor->view_of && bytes == host.tensor_bytes(tensor);
    if (is_whole && can_pack(*tensor) &&
        Conversion(*tensor, rows_of(*tensor), true)(tensor->data, data)) {
        set_tag(*tensor, kTags.packed);
        try {
            release_if_mapped(data, bytes);
        } catch (const std::bad_alloc &) { // The pages stay, as they do without the plug-in.
        }
        return;
    }
    unpack(*tensor);
    std::memcpy(static_cast<std::byte *>(tensor->data) + offset, data, bytes);
    set_tag(*tensor, kTags.plain);
}

void read_weight(Buffer *, const Tensor *tensor, void *data, size_t offset, size_t bytes) {
    unpack(*tensor);
    std::memcpy(data, static_cast<const std::byte *>(tensor->data) + offset, bytes);
}

template <class Abi>
class WeightsBuffer {
public:
    static BufferType *make_type(CpuExtension *extension) {
        static typename Abi::BufferTypeFields type = {};
        type.table.name = [](BufferType *) { return "infiniop"; };
        type.table.allocate = allocate;
        type.table.alignment = [](BufferType *) { return size_t(64); };
        type.device = host.cpu;
        type.extension = extension;
        return reinterpret_cast<BufferType *>(&type);
    }

private:
    static auto &fields(Buffer *buffer) {
        return *reinterpret_cast<typename Abi::BufferFields *>(buffer);
    }

    static Buffer *allocate(BufferType *type, size_t bytes) {
        void *memory =
            mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) return nullptr;
        // Huge pages take fewer faults to fill, and fewer TLB misses to stream.
        madvise(memory, bytes, MADV_HUGEPAGE);

        typename Abi::BufferTable table = {};
        table.free = [](Buffer *buffer) { munmap(fields(buffer).context, fields(buffer).bytes); };
        table.base = [](Buffer *buffer) { return fields(buffer).context; };
        table.write = write_weight;
        table.read = read_weight;
        table.clear = [](Buffer *buffer, uint8_t value) {
            std::memset(fields(buffer).context, value, fields(buffer).bytes);
        };
        using Init = Buffer *(*)(BufferType *, typename Abi::BufferTable, void *, size_t);
        return reinterpret_cast<Init>(host.init_buffer)(type, table, memory, bytes);
    }
};

} // namespace

BufferType *make_weights_buffer_type(CpuExtension *extension) {
    return with_abi(host.api_version,
                    [&](auto abi) { return WeightsBuffer<decltype(abi)>::make_type(extension); });
}

bool can_pack(const Tensor &weight) {
    return !is_float(weight.type) && weight.lengths[1] % INFINIOP_PACKED_ROWS == 0 &&
           Conversion(weight, INFINIOP_PACKED_ROWS, true);
}

bool in_weights_buffer(const Tensor &tensor) {
    return tag_of(tensor) == &kTags.plain || is_packed(tensor);
}

bool is_packed(const Tensor &tensor) { return tag_of(tensor) == &kTags.packed; }

void unpack(const Tensor &tensor) {
    if (!is_packed(tensor)) return;
    const std::unique_lock lock(packing_mutex);
    if (!is_packed(tensor)) return;

    const Tensor &weight = owner_of(tensor);
    const size_t tile_bytes = INFINIOP_PACKED_ROWS * weight.strides[1];
    const size_t bytes = host.tensor_bytes(&weight);
    const Conversion convert(weight, INFINIOP_PACKED_ROWS, false);
    const std::unique_ptr<std::byte[]> plain(new (std::nothrow) std::byte[tile_bytes]);
    auto *tiles = static_cast<std::byte *>(weight.data);
    for (size_t at = 0; at < bytes; at += tile_bytes) {
        if (!plain || !convert(plain.get(), tiles + at)) {
            // ggml takes no status here.
            std::fprintf(stderr, "infiniop: no memory to unpack %s; results will be wrong\n",
                         weight.name);
            return;
        }
        std::memcpy(tiles + at, plain.get(), tile_bytes);
    }
    set_tag(weight, kTags.plain);
}

} // namespace infiniop::ggml
