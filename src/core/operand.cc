#include "core/operand.h"

namespace infiniop {

Operand::Operand(const char *argument)
    : Tensor({0}, INFINI_DTYPE_BYTE), name(argument), present(false) {}

void Operand::require_dtype(DtypeSet allowed) const {
    require(allowed.contains(dtype), kBadDtype, "{} has dtype {}, expected {}", name, dtype,
            allowed);
}

void Operand::require_dtype_of(const Operand &other) const {
    require(dtype == other.dtype, kBadDtype, "{} has dtype {}, expected {} as for {}", name, dtype,
            other.dtype, other.name);
}

void Operand::require_dtype_for(const Operand &other, DtypeSet convertible,
                                DtypeSet allowed) const {
    if (convertible.contains(other.dtype)) return require_dtype(allowed);
    require_dtype_of(other);
}

void Operand::require_index_dtype(int64_t length) const {
    require_dtype(kIntegers);
    require(length < 1 || uint64_t(length - 1) <= max_integer(dtype), kBadDtype,
            "{} has dtype {}, expected one that holds indices up to {}", name, dtype, length - 1);
}

void Operand::require_rank(int expected) const {
    require(rank() == expected, kBadShape, "{} has shape {}, expected rank {}", name, shape,
            expected);
}

void Operand::require_rank(int least, int most) const {
    require(rank() >= least && rank() <= most, kBadShape, "{} has shape {}, expected rank {} to {}",
            name, shape, least, most);
}

void Operand::require_shape(const Dims &expected, const Operand &source) const {
    require(shape == expected, kBadShape, "{} has shape {}, expected {} since {} has shape {}",
            name, shape, expected, source.name, source.shape);
}

void Operand::require_tiles(const Operand &whole) const {
    bool tiles = rank() <= whole.rank();
    for (int axis = -rank(); tiles && axis < 0; ++axis)
        tiles = shape[axis] ? whole.shape[axis] % shape[axis] == 0 : whole.shape[axis] == 0;
    require(tiles, kBadShape, "{} has shape {}, expected lengths that divide the last of {}'s {}",
            name, shape, whole.name, whole.shape);
}

int Operand::checked_axis(int axis) const {
    require(axis >= -rank() && axis < rank(), kBadParam,
            "axis is {}, expected one in [{}, {}) since {} has shape {}", axis, -rank(), rank(),
            name, shape);
    return axis < 0 ? axis + rank() : axis;
}

void Operand::require_unit_last_stride() const {
    require(dense_rows(), kBadStrides, "{} has strides {}, expected a last stride of 1", name,
            strides);
}

} // namespace infiniop
