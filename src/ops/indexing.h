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

struct LastTokenPlan : Plan {
    using Args = TwoInputs;
    LastTokenPlan(Desc out, Desc hidden, Desc offsets);

    int64_t rows() const { return hidden.length(-3) * hidden.shape[-2]; }
    // A backend calls this on each offset but the first, before it writes anything.
    void check_offset(int64_t position, int64_t value) const;

    Operand out, hidden, offsets;
};

} // namespace infiniop
