// The vector loops of the norms, each over one dense row.
#pragma once

#include "cpu/machine/isa.h"
#include "ops/functions.h"

namespace infiniop::cpu {

// `other` is the weight, if there is one, or the incoming gradient.
using NormFn = void (*)(void *out, const void *x, const void *other, int64_t count, float eps,
                        bool non_temporal);

// All but y and x may be NULL. w and bias have the type that the row is computed in.
struct LayerNormRow {
    void *y, *xhat, *deviation;
    const void *x, *w, *bias;
};
using LayerNormFn = void (*)(const LayerNormRow &row, int64_t count, float eps, bool non_temporal);

struct NormKernels {
    // `weight` is INVALID for none, F32, or `dtype`.
    NormFn (*forward)(NormKind kind, infiniDtype_t dtype, infiniDtype_t weight);
    LayerNormFn (*layer)(infiniDtype_t dtype);
    NormFn (*rms_back)(infiniDtype_t dtype);
};
INFINIOP_PER_ISA(NormKernels, norm_kernels)

} // namespace infiniop::cpu
