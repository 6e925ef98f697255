// Moving values into and out of the quantized formats.
#pragma once

#include "cpu/backend.h"
#include "cpu/layout/transfer.h"
#include "cpu/ops/matmul_kernels.h"
#include "ops/copy.h"

namespace infiniop::cpu {

// Moves a run of values out of a row of blocks, as Transfer does for other types.
class Dequantizer {
public:
    Dequantizer(Isa isa, infiniDtype_t to, infiniDtype_t from)
        : dequantize_(format_kernels(isa).dequantize(from)), narrow_(isa, to, INFINI_DTYPE_F32),
          format_(traits(from)) {}

    void operator()(StridedPointer to, StridedPointer from, int64_t count, bool non_temporal) const;

private:
    DequantizeFn dequantize_;
    Transfer narrow_;
    DtypeTraits format_;
};

// Prepares a copy that has one packed side.
Kernel<CopyPlan> prepare_packing(const CpuBackend &backend, const CopyPlan &plan);
// Prepares any other copy that has one quantized side.
Kernel<CopyPlan> prepare_quantized(const CpuBackend &backend, const CopyPlan &plan);

} // namespace infiniop::cpu
