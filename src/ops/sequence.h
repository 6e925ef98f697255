#pragma once

#include "core/plan.h"

namespace infiniop {

struct ArangePlan : Plan {
    struct Args {
        void *out;
    };
    ArangePlan(Desc y, double start, double stop, double step);

    Operand y;
    double start, stop, step; // at the precision that y's type uses
};

struct TimestepEmbeddingPlan : Plan {
    using Args = OneInput;
    TimestepEmbeddingPlan(Desc y, Desc t, double max_period);

    Operand y, t;
    double max_period;
};

} // namespace infiniop
