// The vector loops that expand AWQ's and GPTQ's weights.
#pragma once

#include "cpu/machine/isa.h"

namespace infiniop::cpu {

// What one row of the output is made from.
struct Int4Row {
    const uint32_t *words, *zeros;
    const void *scales;
    int nibble; // of each of `words`, for GPTQ
};
using ExpandFn = void (*)(void *out, Int4Row row, int64_t columns, bool non_temporal);

struct Int4Kernels {
    ExpandFn (*expand)(infiniDtype_t dtype, bool gptq);
};
INFINIOP_PER_ISA(Int4Kernels, int4_kernels)

} // namespace infiniop::cpu
