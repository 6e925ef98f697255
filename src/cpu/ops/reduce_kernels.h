// The vector loops of the reductions, each over dense runs.
#pragma once

#include "cpu/machine/isa.h"

namespace infiniop::cpu {

// add_rows reads as many rows as hardware prefetchers follow, and few enough to add up in F32.
constexpr int kRowsAtOnce = 8;
constexpr int kShortRow = 512;

using ArgmaxFn = int64_t (*)(const void *x, int64_t count);
using CountEqualFn = int64_t (*)(const void *a, const void *b, int64_t count);
using SumFn = double (*)(const void *x, int64_t count);
// `sums` has room for `count` rounded up to 16.
using AddRowsFn = void (*)(double *sums, const void *const *rows, int row_count, int64_t count);

struct ReduceKernels {
    ArgmaxFn (*argmax)(infiniDtype_t dtype);
    CountEqualFn (*count_equal)(infiniDtype_t dtype);
    SumFn (*sum)(infiniDtype_t dtype);
    AddRowsFn (*add_rows)(infiniDtype_t dtype);
    // Lists each i for which sign * x[i] <= bound is false, and returns how many there are. `found`
    // has room for one more than `count`.
    int (*exceeding)(int32_t *found, const float *x, int count, float sign, float bound);
    // The indices of the k largest or smallest of up to kShortRow values, in TopK's order.
    void (*best_few)(uint64_t *indices, int k, const float *x, int count, bool largest);
};
INFINIOP_PER_ISA(ReduceKernels, reduce_kernels)

} // namespace infiniop::cpu
