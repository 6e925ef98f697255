#include "ggml/weights.h"

#include "ggml/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <forward_list>
#include <fstream>

namespace infiniop::ggml {
namespace {

BufferType *weights_type = nullptr;

// A buffer's memory, and the weights that its tensors' `extra` point to.
struct Storage {
    explicit Storage(size_t size)
        : bytes(size),
          memory(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
        if (memory == MAP_FAILED) throw std::bad_alloc();
        // Huge pages take fewer faults to fill, and fewer TLB misses to stream.
        madvise(memory, bytes, MADV_HUGEPAGE);
    }
    ~Storage() { munmap(memory, bytes); }

    const size_t bytes;
    void *const memory;
    std::forward_list<Weight> weights;
};

// Whether the range is mapped as llama.cpp maps a model: shared, and only for reading.
bool is_mapped_file(const void *data, size_t bytes) try {
    const uintptr_t first = uintptr_t(data), last = first + bytes;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        unsigned long begin, end;
        char mode[5];
        if (std::sscanf(line.c_str(), "%lx-%lx %4s", &begin, &end, mode) == 3 && first < end)
            return begin <= first && last <= end && std::strcmp(mode, "r--s") == 0;
    }
    return false;
} catch (const std::bad_alloc &) {
    return false;
}

// Gives back the pages of a model's file that have been packed, or the process would hold each
// weight twice. A shared mapping keeps its contents, and reads them again if they are wanted.
void release_pages(const void *data, size_t bytes) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), address = uintptr_t(data);
    const uintptr_t first = (address + page - 1) / page * page;
    const uintptr_t last = (address + bytes) / page * page;
    if (first < last) madvise(reinterpret_cast<void *>(first), last - first, MADV_DONTNEED);
}

// A tensor has no weight if its host gave it an address without telling the buffer.
void write_weight(Buffer *, Tensor *tensor, const void *data, size_t offset, size_t bytes) {
    void *at = static_cast<std::byte *>(tensor->data) + offset;
    if (Weight *weight = weight_of(*tensor))
        weight->write(at, data, bytes, is_mapped_file(data, bytes) ? release_pages : nullptr);
    else
        std::memcpy(at, data, bytes);
}

void read_weight(Buffer *, const Tensor *tensor, void *data, size_t offset, size_t bytes) {
    const void *at = static_cast<std::byte *>(tensor->data) + offset;
    if (Weight *weight = weight_of(*tensor))
        weight->read(data, at, bytes);
    else
        std::memcpy(data, at, bytes);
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
    static Storage &storage(Buffer *buffer) {
        return *static_cast<Storage *>(
            reinterpret_cast<typename Abi::BufferFields *>(buffer)->context);
    }

    static Status place(Buffer *buffer, Tensor *tensor) try {
        if (!tensor->view_of) tensor->extra = &storage(buffer).weights.emplace_front(*tensor);
        return kSuccess;
    } catch (const std::bad_alloc &) {
        return kNoMemory;
    }

    static void clear(Buffer *buffer, uint8_t value) {
        Storage &cleared = storage(buffer);
        for (Weight &weight : cleared.weights)
            if (weight.is_packed()) weight.keep_plain();
        std::memset(cleared.memory, value, cleared.bytes);
    }

    static Buffer *allocate(BufferType *type, size_t bytes) try {
        typename Abi::BufferTable table = {};
        table.free = [](Buffer *buffer) { delete &storage(buffer); };
        table.base = [](Buffer *buffer) { return storage(buffer).memory; };
        table.place = place;
        table.write = write_weight;
        table.read = read_weight;
        table.clear = clear;

        auto owned = std::make_unique<Storage>(bytes);
        using Init = Buffer *(*)(BufferType *, typename Abi::BufferTable, void *, size_t);
        Buffer *buffer = reinterpret_cast<Init>(host.init_buffer)(type, table, owned.get(), bytes);
        owned.release();
        return buffer;
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
};

} // namespace

BufferType *make_weights_buffer_type(CpuExtension *extension) {
    return weights_type = with_abi(host.api_version, [&](auto abi) {
               return WeightsBuffer<decltype(abi)>::make_type(extension);
           });
}

Weight *weight_of(const Tensor &tensor) {
    const Tensor &owner = tensor.view_of ? *tensor.view_of : tensor;
    const bool is_ours = owner.extra && owner.buffer && host.type_of(owner.buffer) == weights_type;
    return is_ours ? static_cast<Weight *>(owner.extra) : nullptr;
}

} // namespace infiniop::ggml
