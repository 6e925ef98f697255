#pragma once

#include "core/plan.h"

namespace infiniop {

struct ArgmaxPlan : Plan {
    using Args = OneInput;
    ArgmaxPlan(Desc y, Desc x);

    Operand y, x;
};

struct CountEqualPlan : Plan {
    using Args = TwoInputs;
    CountEqualPlan(Desc y, Desc a, Desc b);

    Operand y, a, b;
};

struct RepeatBackPlan : Plan {
    using Args = OneInput;
    RepeatBackPlan(Desc dx, Desc dy);

    Operand dx, dy;
};

} // namespace infiniop
