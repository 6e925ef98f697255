// A tensor under its argument's name, with the vocabulary of checks. Each check is one rule, and
// its message names the argument, its value and what was expected.
#pragma once

#include "core/tensor.h"

namespace infiniop {

struct Operand : Tensor {
    Operand(const char *argument, const Tensor &tensor) : Tensor(tensor), name(argument) {}
    // An optional argument that was left out. It has no elements.
    explicit Operand(const char *argument);
    explicit operator bool() const { return present; }

    void require_dtype(DtypeSet allowed) const;
    void require_dtype_of(const Operand &other) const;
    // Requires one of `allowed` if the dtype of `other` is `convertible`, and else that very dtype.
    void require_dtype_for(const Operand &other, DtypeSet convertible, DtypeSet allowed) const;
    // Requires an integer type wide enough for every index below `length`.
    void require_index_dtype(int64_t length) const;
    void require_rank(int expected) const;
    void require_rank(int least, int most) const;
    // `source` is the argument that the expected shape follows from.
    void require_shape(const Dims &expected, const Operand &source) const;
    void require_shape_of(const Operand &other) const { require_shape(other.shape, other); }
    // Requires the dtype and the shape of `other`.
    void require_like(const Operand &other) const {
        require_dtype_of(other);
        require_shape_of(other);
    }
    // With the last axes aligned, each length divides that of `whole`.
    void require_tiles(const Operand &whole) const;
    void require_unit_last_stride() const;
    // Requires an axis of this tensor, and returns it counted from the front.
    int checked_axis(int axis) const;

    const char *name;
    bool present = true;
};

} // namespace infiniop
