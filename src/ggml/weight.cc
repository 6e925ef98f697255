#include "ggml/weight.h"

#include "ggml/host.h"
#include "ggml/layout.h"

#include <cstring>
#include <mutex>

namespace infiniop::ggml {
namespace {

// A piece is held twice while it is packed. This much still gives a few threads a huge page each.
constexpr size_t kPieceBytes = 8 << 20;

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
    if (bytes_ == 0 || !can_pack(tensor)) return;
    piece_bytes_ = (kPieceBytes / tile_bytes_ + 1) * tile_bytes_;
    const size_t last_bytes = (bytes_ - 1) % piece_bytes_ + 1;
    if (make_conversion(piece_packer_, tensor, piece_bytes_ / tensor.strides[1], true) &&
        make_conversion(last_packer_, tensor, last_bytes / tensor.strides[1], true) &&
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

void Weight::write(void *at, const void *from, size_t bytes, OnPacked on_packed) {
    if (bytes == bytes_) {
        const std::unique_lock lock(mutex_);
        if (form_ != kPlain && pack(static_cast<const std::byte *>(from), on_packed)) {
            form_ = kPacked;
            return;
        }
    }
    keep_plain();
    std::memmove(at, from, bytes);
}

void Weight::read(void *to, const void *at, size_t bytes) {
    const std::unique_lock lock(mutex_);
    const size_t begin = static_cast<const std::byte *>(at) - data_;
    if (form_ == kPacked)
        unpack(static_cast<std::byte *>(to), begin, begin + bytes);
    else
        std::memcpy(to, at, bytes);
}

bool Weight::pack(const std::byte *from, OnPacked on_packed) {
    for (size_t at = 0; at < bytes_; at += piece_bytes_) {
        const client::Descriptor &packer =
            at + piece_bytes_ < bytes_ ? piece_packer_ : last_packer_;
        if (infiniopCpy(packer, nullptr, 0, data_ + at, from + at, nullptr)) return false;
        if (on_packed) on_packed(from + at, std::min(piece_bytes_, bytes_ - at));
    }
    return true;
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
