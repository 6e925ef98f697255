// The bytes of one tensor in the plug-in's buffer, and their form. Packing loses nothing and keeps
// the size, so a weight that ggml's own kernels need is unpacked in place, for good.
#pragma once

#include "client/client.h"
#include "ggml/abi.h"

#include <atomic>
#include <memory>
#include <shared_mutex>

namespace infiniop::ggml {

// The form is kept here and not in the tensor, since ggml copies tensors to save or train a model.
// Nothing but the constructor throws.
class Weight {
public:
    // For packing. It is set once, and never destroyed.
    static inline infiniopHandle_t handle = nullptr;

    static bool can_pack(const Tensor &tensor);

    explicit Weight(const Tensor &tensor);

    bool is_packed() const { return form_.load(std::memory_order_acquire) == kPacked; }
    // Held from `is_packed` to the end of a product, since contexts may share a model.
    auto hold_form() { return std::shared_lock(mutex_); }
    void keep_plain();

    // These take and give plain bytes; `at` is an address within the weight. Only a write of the
    // whole packs it. That goes a piece at a time, and passes each to `on_packed`, if there is one.
    using OnPacked = void (*)(const void *piece, size_t bytes);
    void write(void *at, const void *from, size_t bytes, OnPacked on_packed);
    void read(void *to, const void *at, size_t bytes);

private:
    enum Form { kBlank, kPacked, kPlain };

    bool pack(const std::byte *from, OnPacked on_packed);
    void unpack(std::byte *to, size_t begin, size_t end);

    std::byte *const data_;
    const size_t bytes_, tile_bytes_;
    size_t piece_bytes_ = 0;
    std::atomic<Form> form_{kPlain};
    std::shared_mutex mutex_;
    // ggml takes no status where a weight is unpacked, so all that this needs is made beforehand.
    client::Descriptor piece_packer_, last_packer_, tile_unpacker_;
    std::unique_ptr<std::byte[]> tile_;
};

} // namespace infiniop::ggml
