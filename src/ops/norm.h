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

struct AddRmsNormPlan : Plan {
    struct Args {
        void *y, *residual;
        const void *a, *b, *w;
    };
    AddRmsNormPlan(Desc y, Desc residual, Desc a, Desc b, Desc w, float eps);

    Operand y, residual, a, b, w;
    float eps;
};

struct LayerNormPlan : Plan {
    struct Args {
        void *y, *xhat, *deviation;
        const void *x, *w, *bias;
    };
    LayerNormPlan(Desc y, Desc xhat, Desc deviation, Desc x, Desc w, Desc bias, float eps);

    Operand y, xhat, deviation, x, w, bias;
    float eps;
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
