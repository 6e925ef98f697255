// The buffers in which weights are packed as they load. Packing loses nothing and keeps the size,
// so a weight that anything but a product reads is unpacked in place, for good.
#pragma once

#include "ggml/abi.h"

#include <shared_mutex>

namespace infiniop::ggml {

// Makes the buffer type, in the host's layout. Call it once.
BufferType *make_weights_buffer_type(CpuExtension *extension);

bool can_pack(const Tensor &weight);

// Whether the tensor's bytes, or those of the tensor that it views, are in such a buffer.
bool in_weights_buffer(const Tensor &tensor);
// Whether they are packed now.
bool is_packed(const Tensor &tensor);
// Does nothing unless they are.
void unpack(const Tensor &tensor);

// Held shared from `is_packed` to the end of a product, since contexts may share a model.
inline std::shared_mutex packing_mutex;

} // namespace infiniop::ggml
