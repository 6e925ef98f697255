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

struct TopKPlan : Plan {
    struct Args {
        void *values, *indices;
        const void *x;
        size_t k, axis;
        bool largest, sorted;
    };
    TopKPlan(Desc values, Desc indices, Desc x, size_t k, size_t axis);
    void check(const Args &args, const CallMemory &) const;

    Operand values, indices, x;
    size_t k, axis;
};

} // namespace infiniop
