#pragma once

#include "core/plan.h"

#include <infiniop/ops/upscale.h>

namespace infiniop {

struct UpscalePlan : Plan {
    using Args = OneInput;
    UpscalePlan(Desc y, Desc x, int mode);

    Operand y, x;
    infiniopUpscaleMode_t mode;
};

} // namespace infiniop
