// The vector loops of the element-wise functions.
#pragma once

#include "cpu/machine/isa.h"
#include "ops/functions.h"

namespace infiniop::cpu {

// A unary function ignores `b`.
using MapFn = void (*)(void *out, const void *a, const void *b, int64_t count, Coefficients,
                       bool non_temporal);

// Either may give NULL for F16 or BF16, but not for Add. The F32 kernel then serves.
struct ElementwiseKernels {
    MapFn (*unary)(Unary function, infiniDtype_t dtype);
    MapFn (*binary)(Binary function, infiniDtype_t dtype);
};
INFINIOP_PER_ISA(ElementwiseKernels, elementwise_kernels)

} // namespace infiniop::cpu
