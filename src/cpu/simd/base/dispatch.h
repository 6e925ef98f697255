// From a dtype to the C++ type that stores it: each function calls body(Tag<T>{}).
#pragma once

#include "core/dtypes.def"
#include "cpu/machine/isa.h"
#include "cpu/simd/base/half.h"

// Makes a list of dtypes.def the cases of a switch.
#define INFINIOP_DISPATCH(Name, bytes, length, ...)                                                \
    case INFINI_DTYPE_##Name: return body(Tag<__VA_ARGS__>{});

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class T>
struct Tag {
    using Type = T;
};
template <class SomeTag>
using TypeOf = typename SomeTag::Type;

template <class Body>
INFINIOP_INLINE auto for_float(infiniDtype_t dtype, Body body) {
    switch (dtype) {
        INFINIOP_FLOATS(INFINIOP_DISPATCH)
    default: no_kernel_for(dtype);
    }
}

// Takes only the two types that floats are computed in.
template <class Body>
INFINIOP_INLINE auto for_real(infiniDtype_t dtype, Body body) {
    switch (dtype) {
    case INFINI_DTYPE_F32: return body(Tag<float>{});
    case INFINI_DTYPE_F64: return body(Tag<double>{});
    default: no_kernel_for(dtype);
    }
}

template <class Body>
INFINIOP_INLINE auto for_number(infiniDtype_t dtype, Body body) {
    switch (dtype) {
        INFINIOP_FLOATS(INFINIOP_DISPATCH)
        INFINIOP_INTEGERS(INFINIOP_DISPATCH)
    case INFINI_DTYPE_BOOL: return body(Tag<uint8_t>{});
    default: no_kernel_for(dtype);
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
