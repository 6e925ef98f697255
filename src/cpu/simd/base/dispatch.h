// From a dtype to the C++ type that stores it: each calls body(Tag<T>{}).
#pragma once

#include "cpu/simd/base/half.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class T>
struct Tag {
    using Type = T;
};
template <class SomeTag>
using TypeOf = typename SomeTag::Type;

template <class Body>
INFINIOP_INLINE auto for_float(infiniDtype_t dtype, Body body) {
    return with_floats(dtype, nullptr,
                       [&](auto *data) { return body(Tag<StorageOf<decltype(data)>>{}); });
}

// F32 or F64.
template <class Body>
INFINIOP_INLINE auto for_real(infiniDtype_t dtype, Body body) {
    return dtype == INFINI_DTYPE_F64 ? body(Tag<double>{}) : body(Tag<float>{});
}

template <class Body>
INFINIOP_INLINE auto for_number(infiniDtype_t dtype, Body body) {
    switch (dtype) {
    case INFINI_DTYPE_I8: return body(Tag<int8_t>{});
    case INFINI_DTYPE_I16: return body(Tag<int16_t>{});
    case INFINI_DTYPE_I32: return body(Tag<int32_t>{});
    case INFINI_DTYPE_I64: return body(Tag<int64_t>{});
    case INFINI_DTYPE_BOOL:
    case INFINI_DTYPE_U8: return body(Tag<uint8_t>{});
    case INFINI_DTYPE_U16: return body(Tag<uint16_t>{});
    case INFINI_DTYPE_U32: return body(Tag<uint32_t>{});
    case INFINI_DTYPE_U64: return body(Tag<uint64_t>{});
    default: return for_float(dtype, body);
    }
}

// An unsigned integer of that size, for kernels that only move bits.
template <class Body>
INFINIOP_INLINE auto for_size(int bytes, Body body) {
    switch (bytes) {
    case 1: return body(Tag<uint8_t>{});
    case 2: return body(Tag<uint16_t>{});
    case 4: return body(Tag<uint32_t>{});
    case 8: return body(Tag<uint64_t>{});
    default: return body(Tag<__uint128_t>{});
    }
}

// Where the sign does not matter, signed and unsigned types share a kernel, which wraps round.
template <class T, bool = std::is_integral_v<T>>
struct Wrapping : Tag<T> {};
template <class T>
struct Wrapping<T, true> : Tag<std::make_unsigned_t<T>> {};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
