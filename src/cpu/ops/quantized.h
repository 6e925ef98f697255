// Moving values into and out of the quantised formats.
#pragma once

#include "cpu/backend.h"
#include "cpu/ops/matmul_kernels.h"
#include "cpu/layout/transfer.h"
#include "ops/copy.h"

namespace infiniop::cpu {

// As Transfer, from a row of blocks.
class Dequantiser {
public:
    Dequantiser(Isa isa, infiniDtype_t to, infiniDtype_t from)
        : dequantise_(format_kernels(isa).dequantise(from)), narrow_(isa, to, INFINI_DTYPE_F32),
          format_(traits(from)) {}

    void operator()(Strand to, Strand from, int64_t count, bool stream) const;

private:
    DequantiseFn dequantise_;
    Transfer narrow_;
    DtypeTraits format_;
};

// For a plan with a packed dst.
Kernel<CopyPlan> prepare_packing(const CpuBackend &backend, const CopyPlan &plan);
// For any other plan with one quantised side.
Kernel<CopyPlan> prepare_quantised(const CpuBackend &backend, const CopyPlan &plan);

} // namespace infiniop::cpu
