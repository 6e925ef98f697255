#pragma once

#include "core/plan.h"
#include "ops/functions.h"

namespace infiniop {

struct UnaryPlan : Plan {
    using Args = OneInput;
    UnaryPlan(Desc y, Desc x, Unary function, Coefficients coefficients = {});

    Operand y, x;
    Unary function;
    Coefficients coefficients;
};

struct BinaryPlan : Plan {
    using Args = TwoInputs;
    BinaryPlan(Desc c, Desc a, Desc b, Binary function);

    Operand c, a, b;
    Binary function;
};

struct SiluAndMulPlan : Plan {
    using Args = OneInput;
    SiluAndMulPlan(Desc y, Desc x);

    Operand y, x;
};

} // namespace infiniop
