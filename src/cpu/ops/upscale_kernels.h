// The vector loops of Upscale, each over one dense row.
#pragma once

#include "cpu/machine/isa.h"

namespace infiniop::cpu {

// Where an output index lies in its input: `fraction` of the way from `index` to the next one.
struct Taps {
    const int32_t *indices;
    const void *fractions; // in the type that the row is computed in
};

struct UpscaleKernels {
    // out[i] = in[indices[i]]
    void (*pick)(int element_bytes, void *out, const void *in, const int32_t *indices,
                 int64_t count);
    // Each element twice.
    void (*twice)(int element_bytes, void *out, const void *in, int64_t in_count);
    // `real` is F32 or F64. `in` has an element of padding.
    void (*stretch)(infiniDtype_t real, void *out, const void *in, Taps taps, int64_t count);
    // `upper` and `lower` are in the type that `dtype` is computed in.
    void (*blend)(infiniDtype_t dtype, void *out, const void *upper, const void *lower,
                  double fraction, int64_t count, bool non_temporal);
};
INFINIOP_PER_ISA(UpscaleKernels, upscale_kernels)

} // namespace infiniop::cpu
