#pragma once

#include "core/plan.h"

namespace infiniop {

// A backend calls this on finding an id outside [0, rows), before it has written anything.
[[noreturn]] void refuse_id(const Operand &ids, int64_t position, int64_t id, int64_t rows);

struct GetRowsPlan : Plan {
    using Args = TwoInputs;
    GetRowsPlan(Desc y, Desc table, Desc ids);

    Operand y, table, ids;
};

struct EmbeddingPlan : Plan {
    using Args = TwoInputs;
    EmbeddingPlan(Desc out, Desc ids, Desc weight);

    Operand out, ids, weight;
};

struct GetRowsBackPlan : Plan {
    using Args = TwoInputs;
    GetRowsBackPlan(Desc dtable, Desc dy, Desc ids);

    Operand dtable, dy, ids;
};

} // namespace infiniop
