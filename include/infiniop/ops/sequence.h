/* Operators that compute their output from a few numbers. They take any strides. */
#ifndef INFINIOP_OPS_SEQUENCE_H
#define INFINIOP_OPS_SEQUENCE_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* y[i] = start + i * step, worked out in F64, for i below n = max(ceil((stop - start) / step), 0).
 * y is [n]. The three numbers are finite, and step is not 0. For F16, BF16 and F32, they and n are
 * F32, as in ggml, so n may differ from NumPy's by one. An integer type needs a whole start and
 * step, and values that it holds, within 2^53. */
infiniStatus_t infiniopCreateArangeDescriptor(infiniopHandle_t handle,
                                              infiniopOperatorDescriptor_t *desc,
                                              infiniopTensorDescriptor_t y, double start,
                                              double stop, double step);
infiniStatus_t infiniopArange(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *y, void *stream);
/* The length n of Arange's output. */
infiniStatus_t infiniopGetArangeLength(infiniDtype_t dtype, double start, double stop, double step,
                                       size_t *length);

/* With h = dim / 2 and w[j] = max_period^(-j / h): y[..., j] = cos(t * w[j]), y[..., h + j] = sin(t
 * * w[j]), and an odd dim's last column is 0. The angles are F64. y [..., dim] is of floats, and t
 * [...] of floats or integers. max_period is finite and at least 1. dim is from 1 to
 * INFINIOP_MAX_RESIZED_LENGTH. Within 2.5 ulps + 2^-50 |t|. */
infiniStatus_t infiniopCreateTimestepEmbeddingDescriptor(infiniopHandle_t handle,
                                                         infiniopOperatorDescriptor_t *desc,
                                                         infiniopTensorDescriptor_t y,
                                                         infiniopTensorDescriptor_t t,
                                                         double max_period);
infiniStatus_t infiniopTimestepEmbedding(infiniopOperatorDescriptor_t desc, void *workspace,
                                         size_t workspace_size, void *y, const void *t,
                                         void *stream);

INFINI_API_END

#endif
