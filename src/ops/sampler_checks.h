// The rules that the samplers share.
#pragma once

#include "core/plan.h"

#include <infiniop/ops/sample.h>

#include <cfloat>

namespace infiniop {

// A single row is a batch of one.
struct SamplerPlan : Plan {
    static constexpr bool kCapturable = false;

    // In elements, for any of the operands.
    int64_t row_stride(const Operand &operand) const { return batched ? operand.strides[0] : 0; }

    bool batched;
    int64_t rows, vocabulary;

protected:
    // Takes those three from logits or probabilities, which have to be within the limits.
    void take_rows(const Operand &values, bool has_batch_axis);
};

// Follows an argument's value in a message: " in row 3", or nothing for a lone row.
struct InRow {
    int64_t row = -1;
};
void print(Message &out, InRow where);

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

// The struct has had one size so far. When it grows, older sizes are to be read over the defaults.
template <class Params>
void require_params_size(size_t size, InRow where = {}) {
    require(size == sizeof(Params), kBadParam, "params has size {}{}, expected its sizeof, {}",
            size, where, sizeof(Params));
}

// The caller's parameter structs: one for each row, or one for all.
template <class Params>
struct ParamsArray {
    void check(int64_t rows) const {
        require(count == 1 || count == size_t(rows), kBadParam,
                "params_count is {}, expected 1 or the number of rows, {}", count, rows);
        for (size_t i = 0; i < count; ++i)
            require_params_size<Params>(non_null(entries, "params")[i].size, where(i));
    }
    // An entry that serves all rows is no particular row's.
    InRow where(size_t entry) const { return {count > 1 ? int64_t(entry) : -1}; }
    size_t bytes() const { return count * sizeof(Params); }
    const Params &operator[](int64_t row) const { return entries[count == 1 ? 0 : row]; }

    const Params *entries;
    size_t count;
};

} // namespace infiniop
