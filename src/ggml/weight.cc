#include "ggml/weight.h"

#include "ggml/host.h"
#include "ggml/layout.h"

#include <cstring>
#include <mutex>

namespace infiniop::ggml {
namespace {

// Makes a copy that packs or unpacks `rows` of a weight. Returns whether infiniop has one.
bool make_conversion(client::Descriptor &copy, const Tensor &weight, size_t rows, bool to_packed) {
    const size_t shape[] = {rows, size_t(weight.lengths[0])};
    const auto describe = [&](client::TensorDescriptor &tensor, bool packed) {
        return !infiniopCreateTensorDescriptor(tensor.slot(), 2, shape, nullptr,
                                               dtype_of(weight.type, packed));
    };
    client::TensorDescriptor to, from;
    return describe(to, to_packed) && describe(from, !to_packed) &&
           !infiniopCreateCpyDescriptor(Weight::handle, copy.slot(), to, from);
}

} // namespace

bool Weight::can_pack(const Tensor &tensor) {
    client::Descriptor trial;
    return !is_float(tensor.type) && tensor.lengths[1] % INFINIOP_PACKED_ROWS == 0 &&
           host.is_dense(&tensor) && make_conversion(trial, tensor, INFINIOP_PACKED_ROWS, true);
}

Weight::Weight(const Tensor &tensor)
    : data_(static_cast<std::byte *>(tensor.data)), bytes_(host.tensor_bytes(&tensor)),
      tile_bytes_(INFINIOP_PACKED_ROWS * tensor.strides[1]) {
    if (bytes_ > 0 && can_pack(tensor) &&
        make_conversion(packer_, tensor, bytes_ / tensor.strides[1], true) &&
        make_conversion(tile_unpacker_, tensor, INFINIOP_PACKED_ROWS, false)) {
        tile_.reset(new std::byte[tile_bytes_]);
        form_ = kBlank;
    }
}

void Weight::keep_plain() {
    if (form_ == kPlain) return;
    const std::unique_lock lock(mutex_);
    if (form_ == kPacked) unpack(data_, 0, bytes_);
    form_ = kPlain;
}

bool Weight::write(void *at, const void *from, size_t bytes) {
    if (bytes == bytes_) {
        const std::unique_lock lock(mutex_);
        if (form_ != kPlain && !infiniopCpy(packer_, nullptr, 0, data_, from, nullptr)) {
            form_ = kPacked;
            return true;
        }
    }
    keep_plain();
    std::memmove(at, from, bytes);
    return false;
}

void Weight::read(void *to, const void *at, size_t bytes) {
    const std::unique_lock lock(mutex_);
    const size_t begin = static_cast<const std::byte *>(at) - data_;
    if (form_ == kPacked)
        unpack(static_cast<std::byte *>(to), begin, begin + bytes);
    else
        std::memcpy(to, at, bytes);
}

// Writes the plain bytes from `begin` to `end`. Each tile goes by way of `tile_`, so `to` may be
// the weight itself.
void Weight::unpack(std::byte *to, size_t begin, size_t end) {
    for (size_t at = begin; at < end;) {
        const size_t skipped = at % tile_bytes_, taken = std::min(tile_bytes_ - skipped, end - at);
        infiniopCpy(tile_unpacker_, nullptr, 0, tile_.get(), data_ + at - skipped, nullptr);
        std::memcpy(to + (at - begin), tile_.get() + skipped, taken);
        at += taken;
    }
}

} // namespace infiniop::ggml
