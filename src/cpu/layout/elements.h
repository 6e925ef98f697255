// Single elements of a tensor whose dtype is only known at run time.
#pragma once

#include "ops/indexing.h"

#include <cstring>

namespace infiniop::cpu {

inline const void *element_at(const Tensor &tensor, const void *data, int64_t offset) {
    return static_cast<const std::byte *>(data) + offset * tensor.element_bytes;
}
inline void *element_at(const Tensor &tensor, void *data, int64_t offset) {
    return static_cast<std::byte *>(data) + offset * tensor.element_bytes;
}

// NULL stays NULL.
template <class Void>
Void *row_at(const Tensor &tensor, Void *data, int64_t row) {
    return data ? element_at(tensor, data, tensor.offset_of_row(row)) : nullptr;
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

inline void check_ids(const Operand &ids, const void *data, int64_t rows) {
    const bool dense = ids.rank() < 2 ? ids.dense_rows() : ids.dense();
    for (int64_t i = 0; i < ids.count; ++i) {
        const int64_t id = load_integer(ids, data, dense ? i : ids.offset_of(i));
        if (uint64_t(id) >= uint64_t(rows)) refuse_id(ids, i, id, rows);
    }
}

// Into any integer type, which takes the low bytes.
inline void store_integer(const Tensor &tensor, void *data, int64_t offset, int64_t value) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    std::memcpy(element_at(tensor, data, offset), &value, tensor.element_bytes);
}

} // namespace infiniop::cpu
