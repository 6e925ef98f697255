#include "core/operand.h"

namespace infiniop {

constexpr size_t kNoLength = 0;

Operand::Operand(const char *argument)
    : Tensor(1, &kNoLength, nullptr, INFINI_DTYPE_BYTE), name(argument), present(false) {}

void Operand::require_dtype(DtypeSet allowed) const {
    require(allowed.contains(dtype), kBadDtype, "{} has dtype {}, expected {}", name, dtype,
            allowed);
}

void Operand::require_dtype_of(const Operand &other) const {
    require(dtype == other.dtype, kBadDtype, "{} has dtype {}, expected {} as for {}", name, dtype,
            other.dtype, other.name);
}

void Operand::require_index_dtype(int64_t length) const {
    require_dtype(kIntegers);
    require(length < 1 || uint64_t(length - 1) <= traits(dtype).max_integer, kBadDtype,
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

void Operand::require_unit_last_stride() const {
    require(rank() == 0 || strides[-1] == 1, kBadStrides,
            "{} has strides {}, expected a last stride of 1", name, strides);
}

} // namespace infiniop
