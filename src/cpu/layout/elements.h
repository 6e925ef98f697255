// Single elements of a tensor whose dtype is only known at run time.
#pragma once

#include "core/read_once.h"
#include "cpu/machine/isa.h"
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

// Loads an element of any integer type. A U64 past INT64_MAX comes out negative.
inline int64_t load_integer(const Tensor &tensor, const void *data, int64_t offset) {
#define CASE(Name, bytes, length, Type)                                                            \
    case INFINI_DTYPE_##Name: return read_once(static_cast<const Type *>(data)[offset]);
    switch (tensor.dtype) {
        INFINIOP_INTEGERS(CASE)
    default: no_kernel_for(tensor.dtype);
    }
#undef CASE
}

inline void check_ids(const Operand &ids, const void *data, int64_t rows) {
    const bool dense = ids.rank() < 2 ? ids.dense_rows() : ids.dense();
    for (int64_t i = 0; i < ids.count; ++i) {
        const int64_t id = load_integer(ids, data, dense ? i : ids.offset_of(i));
        if (uint64_t(id) >= uint64_t(rows)) refuse_id(ids, i, id, rows);
    }
}

// An id that was in [0, rows) when it was checked, or 0 if the caller has changed that since.
inline int64_t bounded(int64_t id, int64_t rows) { return uint64_t(id) < uint64_t(rows) ? id : 0; }

// Stores the value's low bytes as an element of any integer type.
inline void store_integer(const Tensor &tensor, void *data, int64_t offset, int64_t value) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    std::memcpy(element_at(tensor, data, offset), &value, tensor.element_bytes);
}

} // namespace infiniop::cpu
