#pragma once

#include "core/plan.h"

namespace infiniop {

// For a backend to call on the ids, before it writes anything. `ids` is `operand`, as dense I64.
void check_ids(const Operand &operand, const int64_t *ids, int64_t rows);

struct GetRowsPlan : Plan {
    using Args = TwoInputs;
    GetRowsPlan(Desc y, Desc table, Desc ids);

    Operand y, table, ids;
};

struct GetRowsBackPlan : Plan {
    using Args = TwoInputs;
    GetRowsBackPlan(Desc dtable, Desc dy, Desc ids);

    Operand dtable, dy, ids;
};

} // namespace infiniop
