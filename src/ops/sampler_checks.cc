#include "ops/sampler_checks.h"

namespace infiniop {

int64_t require_vocabulary_rows(const Operand &rows) {
    const int64_t vocabulary = rows.shape[-1];
    require(vocabulary >= 1 && vocabulary <= INFINIOP_MAX_VOCABULARY, kBadShape,
            "{} has shape {}, expected 1 to {} values in a row", rows.name, rows.shape,
            INFINIOP_MAX_VOCABULARY);
    require(rows.count / vocabulary <= INFINIOP_MAX_BATCH, kBadShape,
            "{} has shape {}, expected at most {} rows", rows.name, rows.shape, INFINIOP_MAX_BATCH);
    rows.require_unit_last_stride();
    return vocabulary;
}

void print(Message &out, InRow where) {
    if (where.row >= 0) out.format(" in row {}", where.row);
}

} // namespace infiniop
