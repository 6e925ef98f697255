// What src/cpu/simd/sampling.cc offers for each instruction set.
#pragma once

#include "cpu/isa.h"
#include "ops/sampling_rule.h"

#include <infinicore.h>

#include <cstddef>

namespace infiniop::cpu {

// One row's settings, checked.
struct DrawRule {
    float uniform, temperature, top_p;
    int top_k; // from 1, which is greedy and ignores the others, to the row's size
};

struct LogitRow {
    const void *data;
    infiniDtype_t dtype;
    int size;
};

struct SamplingKernels {
    // A multiple of 64.
    size_t (*scratch_bytes)(infiniDtype_t dtype, int size);
    // A token, or a RowFault.
    int32_t (*draw)(LogitRow logits, const DrawRule &rule, std::byte *scratch);
};

INFINIOP_PER_ISA(SamplingKernels, sampling_kernels)

} // namespace infiniop::cpu
