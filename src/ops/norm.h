#pragma once

#include "core/plan.h"
#include "ops/functions.h"

namespace infiniop {

// Along the last axis. The second input is the weight, which may be absent.
struct NormPlan : Plan {
    using Args = TwoInputs;
    NormPlan(Desc y, Desc x, Desc w, float eps, NormKind kind);

    Operand y, x, w;
    float eps;
    NormKind kind;
};

struct GroupNormPlan : Plan {
    using Args = OneInput;
    GroupNormPlan(Desc y, Desc x, int groups, float eps);

    Operand y, x;
    int64_t group_channels;
    float eps;
};

struct RmsNormBackPlan : Plan {
    using Args = TwoInputs;
    RmsNormBackPlan(Desc dx, Desc dy, Desc x, float eps);

    Operand dx, dy, x;
    float eps;
};

} // namespace infiniop
