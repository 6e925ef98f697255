// The buffer type in which weights are packed as they load.
#pragma once

#include "ggml/weight.h"

namespace infiniop::ggml {

// Makes it, in the host's layout.
BufferType *make_weights_buffer_type(CpuExtension *extension);

// What holds the tensor's bytes, or those of the tensor that it views. Null in any other buffer.
Weight *weight_of(const Tensor &tensor);

inline bool is_packed(const Tensor &tensor) {
    const Weight *weight = weight_of(tensor);
    return weight && weight->is_packed();
}

} // namespace infiniop::ggml
