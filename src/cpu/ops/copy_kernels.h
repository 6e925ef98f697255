// The vector loops of copies and conversions.
#pragma once

#include "cpu/machine/isa.h"

namespace infiniop::cpu {

// Elements that lie `step` bytes apart.
struct StridedPointer {
    std::byte *data;
    int64_t step;
};

using MoveFn = void (*)(StridedPointer to, StridedPointer from, int64_t count, bool non_temporal);
// to.data[r * to.step + c * size] = from.data[c * from.step + r * size], for elements of one size.
using TransposeFn = void (*)(StridedPointer to, StridedPointer from, int64_t rows, int64_t columns);
using ConvertFn = void (*)(void *to, const void *from, int64_t count, bool non_temporal);

struct CopyKernels {
    MoveFn (*move)(int element_bytes);
    // NULL for elements of more than 8 bytes.
    TransposeFn (*transpose)(int element_bytes);
    // NULL unless both types are among F16, BF16 and F32, or neither is a half and one is F32, F64
    // or I64.
    ConvertFn (*convert)(infiniDtype_t to, infiniDtype_t from);
    // F64 to F32, rounding to odd, so that a second rounding to a half gives what one would.
    ConvertFn narrow_to_odd;
};
INFINIOP_PER_ISA(CopyKernels, copy_kernels)

} // namespace infiniop::cpu
