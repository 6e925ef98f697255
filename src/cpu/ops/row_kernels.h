// The vector loops of the general operators, for each instruction set. All work on dense runs.
// Where one takes `stream`, it may then write past the cache, and the caller has to fence.
#pragma once

#include "cpu/machine/isa.h"
#include "ops/functions.h"

#include <infinicore.h>

#include <cstddef>

namespace infiniop::cpu {

// Elements that lie `step` bytes apart.
struct Strand {
    std::byte *data;
    int64_t step;
};

using MoveFn = void (*)(Strand to, Strand from, int64_t count, bool stream);
// to.data[r * to.step + c * size] = from.data[c * from.step + r * size], for elements of one size.
using TransposeFn = void (*)(Strand to, Strand from, int64_t rows, int64_t columns);
using ConvertFn = void (*)(void *to, const void *from, int64_t count, bool stream);

struct CopyKernels {
    MoveFn (*move)(int element_bytes);
    // NULL for elements of more than 8 bytes.
    TransposeFn (*transpose)(int element_bytes);
    // NULL unless both types are among F16, BF16 and F32, or neither is a half and one is F32, F64
    // or I64.
    ConvertFn (*convert)(infiniDtype_t to, infiniDtype_t from);
    // F64 to F32, rounding to odd, so that a second rounding to a half gives what one would.
    ConvertFn narrow_to_odd;
};
INFINIOP_PER_ISA(CopyKernels, copy_kernels)

// A unary function ignores `b`.
using MapFn = void (*)(void *out, const void *a, const void *b, int64_t count, Coefficients,
                       bool stream);

struct ElementwiseKernels {
    MapFn (*unary)(Unary function, infiniDtype_t dtype);
    MapFn (*binary)(Binary function, infiniDtype_t dtype);
};
INFINIOP_PER_ISA(ElementwiseKernels, elementwise_kernels)

// `other` is the weight, if there is one, or the incoming gradient.
using NormFn = void (*)(void *out, const void *x, const void *other, int64_t count, float eps,
                        bool stream);

// All but y and x may be NULL. w and bias have the type that the row is computed in.
struct LayerNormRow {
    void *y, *xhat, *deviation;
    const void *x, *w, *bias;
};
using LayerNormFn = void (*)(const LayerNormRow &row, int64_t count, float eps, bool stream);

struct NormKernels {
    // `weight` is INVALID for none, F32, or `dtype`.
    NormFn (*forward)(NormKind kind, infiniDtype_t dtype, infiniDtype_t weight);
    LayerNormFn (*layer)(infiniDtype_t dtype);
    NormFn (*rms_back)(infiniDtype_t dtype);
};
INFINIOP_PER_ISA(NormKernels, norm_kernels)

// As many streams as hardware prefetchers follow, and few enough to add up in F32.
constexpr int kRowsAtOnce = 8;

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
};
INFINIOP_PER_ISA(ReduceKernels, reduce_kernels)

// `dtype` is F32 or F64 throughout.
struct SequenceKernels {
    // out[i] = start + (first + i) * step
    void (*ramp)(infiniDtype_t dtype, void *out, double start, double step, int64_t first,
                 int64_t count, bool stream);
    // out[i] = start + (first + i * direction) * step, with the index rounded to `dtype` and then
    // one fused multiply-add, on any processor.
    void (*fused_ramp)(infiniDtype_t dtype, void *out, double start, double step, int64_t first,
                       int direction, int64_t count, bool stream);
    // The cosine or the sine of time * rates[i].
    void (*wave)(infiniDtype_t dtype, void *out, bool cosine, double time, const double *rates,
                 int64_t count, bool stream);
};
INFINIOP_PER_ISA(SequenceKernels, sequence_kernels)

// Where an output index lies in its input: `fraction` of the way from `index` to the next one.
struct Taps {
    const int32_t *indices;
    const void *fractions; // in the type that the row is computed in
};

struct UpscaleKernels {
    // out[i] = in[indices[i]]
    void (*pick)(int element_bytes, void *out, const void *in, const int32_t *indices,
                 int64_t count);
    // Each element twice.
    void (*twice)(int element_bytes, void *out, const void *in, int64_t in_count);
    // `real` is F32 or F64. `in` has an element of padding.
    void (*stretch)(infiniDtype_t real, void *out, const void *in, Taps taps, int64_t count);
    // `upper` and `lower` are in the type that `dtype` is computed in.
    void (*blend)(infiniDtype_t dtype, void *out, const void *upper, const void *lower,
                  double fraction, int64_t count, bool stream);
};
INFINIOP_PER_ISA(UpscaleKernels, upscale_kernels)

} // namespace infiniop::cpu
