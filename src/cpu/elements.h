// Single elements of a tensor whose dtype is only known at run time.
#pragma once

#include "core/tensor.h"

#include <cstring>

namespace infiniop::cpu {

inline const void *element_at(const Tensor &tensor, const void *data, int64_t offset) {
    return static_cast<const std::byte *>(data) + offset * tensor.element_bytes;
}
inline void *element_at(const Tensor &tensor, void *data, int64_t offset) {
    return static_cast<std::byte *>(data) + offset * tensor.element_bytes;
}

// Into any integer type, which takes the low bytes.
inline void store_integer(const Tensor &tensor, void *data, int64_t offset, int64_t value) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    std::memcpy(element_at(tensor, data, offset), &value, tensor.element_bytes);
}

} // namespace infiniop::cpu
