#pragma once

#include "core/plan.h"

namespace infiniop {

struct LinspacePlan : Plan {
    using Args = TwoInputs;
    LinspacePlan(Desc y, Desc start, Desc end);

    // A backend calls this on each end point in use, before it writes anything. A long double
    // holds any of them exactly. Returns it, truncated if y is of integers.
    long double checked_end_point(const Operand &point, long double value) const;

    Operand y, start, end;
};

} // namespace infiniop
