// The vector loops of Arange, Linspace and TimestepEmbedding.
#pragma once

#include "cpu/machine/isa.h"

namespace infiniop::cpu {

// `dtype` is F32 or F64 throughout.
struct SequenceKernels {
    // out[i] = start + (first + i) * step
    void (*ramp)(infiniDtype_t dtype, void *out, double start, double step, int64_t first,
                 int64_t count, bool non_temporal);
    // out[i] = start + (first + i * direction) * step, with the index rounded to `dtype` and then
    // one fused multiply-add, on any processor.
    void (*fused_ramp)(infiniDtype_t dtype, void *out, double start, double step, int64_t first,
                       int direction, int64_t count, bool non_temporal);
    // The cosine or the sine of time * rates[i].
    void (*wave)(infiniDtype_t dtype, void *out, bool cosine, double time, const double *rates,
                 int64_t count, bool non_temporal);
};
INFINIOP_PER_ISA(SequenceKernels, sequence_kernels)

} // namespace infiniop::cpu
