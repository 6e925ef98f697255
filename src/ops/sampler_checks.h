// The rules that the samplers share.
#pragma once

#include "core/plan.h"
#include "ops/params_array.h"

#include <infiniop/ops/sample_params.h>

#include <cfloat>

namespace infiniop {

// A single row is a batch of one.
struct SamplerPlan : Plan {
    static constexpr bool kCapturable = false;

    // The elements between an operand's rows.
    int64_t row_stride(const Operand &operand) const { return batched ? operand.strides[0] : 0; }

    bool batched;
    int64_t rows, vocabulary;

protected:
    // Sets `batched`, `rows` and `vocabulary` from logits or probabilities, which have to be within
    // the limits.
    void take_rows(const Operand &values, bool has_batch_axis);
};

// A parameter that is `length` elements of 4 bytes.
void require_array(const char *name, const void *array, size_t length, InRow where);

// A closed range, which NaN is outside.
struct Interval {
    float least, most;
    const char *description;
};
constexpr Interval kUnitInterval = {0, 1, "a value in [0, 1]"};
constexpr Interval kNotNegative = {0, FLT_MAX, "a finite value of 0 or more"};

inline void require_in(const char *name, float value, InRow where, const Interval &range) {
    require(value >= range.least && value <= range.most, kBadParam, "{} is {}{}, expected {}", name,
            value, where, range.description);
}

inline void require_enum(const char *name, int32_t value, InRow where, int32_t last,
                         const char *type) {
    require(value >= 0 && value <= last, kBadParam, "{} is {}{}, expected an {}", name, value,
            where, type);
}

inline void require_random_source(int32_t source, InRow where) {
    require_enum("random_source", source, where, INFINIOP_RANDOM_GIVEN, "infiniopRandomSource_t");
}

} // namespace infiniop
