#pragma once

#include "core/plan.h"

namespace infiniop {

// DequantizeAWQ, or with g_idx, DequantizeGPTQ.
struct Int4Plan : Plan {
    static constexpr int kNibbles = 8; // in a word
    struct Args {
        void *out;
        const void *qweight, *scales, *zeros, *g_idx;
    };
    Int4Plan(Desc out, Desc qweight, Desc scales, Desc zeros, Desc g_idx, bool gptq);

    int64_t groups() const { return scales.shape[0]; }

    Operand out, qweight, scales, zeros, g_idx;
};

} // namespace infiniop
