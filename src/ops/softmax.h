#pragma once

#include "core/plan.h"
#include "ops/functions.h"

namespace infiniop {

struct SoftmaxPlan : Plan {
    using Args = OneInput;
    SoftmaxPlan(Desc y, Desc x, int axis, SoftmaxKind kind);

    Operand y, x;
    int axis; // from the front
    SoftmaxKind kind;
};

} // namespace infiniop
