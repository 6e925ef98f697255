#include "ops/sampler_checks.h"

namespace infiniop {

void SamplerPlan::take_rows(const Operand &values, bool has_batch_axis) {
    batched = has_batch_axis;
    rows = batched ? values.shape[0] : 1;
    vocabulary = values.shape[-1];
    require(vocabulary >= 1 && vocabulary <= INFINIOP_MAX_VOCABULARY, kBadShape,
            "{} has shape {}, expected 1 to {} values in a row", values.name, values.shape,
            INFINIOP_MAX_VOCABULARY);
    require(values.row_count() <= INFINIOP_MAX_BATCH, kBadShape,
            "{} has shape {}, expected at most {} rows", values.name, values.shape,
            INFINIOP_MAX_BATCH);
    values.require_unit_last_stride();
}

void require_array(const char *name, const void *array, size_t length, InRow where) {
    require(length <= INFINIOP_MAX_REQUEST_LENGTH, kBadParam,
            "{} has length {}{}, expected at most {}", name, length, where,
            INFINIOP_MAX_REQUEST_LENGTH);
    require(array || length == 0, INFINI_STATUS_NULL_POINTER, "{} is NULL{}, but has length {}",
            name, where, length);
    require(length == 0 || uintptr_t(array) % 4 == 0, kBadParam,
            "{} is at {}{}, expected an address aligned to its 4-byte elements", name, array,
            where);
}

} // namespace infiniop
