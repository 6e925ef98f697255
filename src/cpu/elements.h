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

// From any integer type. A U64 past INT64_MAX comes out negative.
inline int64_t load_integer(const Tensor &tensor, const void *data, int64_t offset) {
    switch (tensor.dtype) {
    case INFINI_DTYPE_I8: return static_cast<const int8_t *>(data)[offset];
    case INFINI_DTYPE_U8: return static_cast<const uint8_t *>(data)[offset];
    case INFINI_DTYPE_I16: return static_cast<const int16_t *>(data)[offset];
    case INFINI_DTYPE_U16: return static_cast<const uint16_t *>(data)[offset];
    case INFINI_DTYPE_I32: return static_cast<const int32_t *>(data)[offset];
    case INFINI_DTYPE_U32: return static_cast<const uint32_t *>(data)[offset];
    default: return static_cast<const int64_t *>(data)[offset];
    }
}

// Into any integer type, which takes the low bytes.
inline void store_integer(const Tensor &tensor, void *data, int64_t offset, int64_t value) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    std::memcpy(element_at(tensor, data, offset), &value, tensor.element_bytes);
}

} // namespace infiniop::cpu
