/* Softmax and its kin. y has x's shape and float type, the strides may be any, and y may be x. A
 * row that holds NaN or +inf, or nothing but -inf, gives NaN. In the bounds, g is an element's
 * distance below its row's maximum, and G the mean of g under the softmax. */
#ifndef INFINIOP_OPS_SOFTMAX_H
#define INFINIOP_OPS_SOFTMAX_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* exp(x - max) / sum along `axis`, which counts from the end if it is negative. Within 1 ulp + (15
 * + g / 2 + G / 2) EPS * y; a term that would be subnormal may be 0. */
typedef struct InfiniopDescriptor *infiniopSoftmaxDescriptor_t;
infiniStatus_t infiniopCreateSoftmaxDescriptor(infiniopHandle_t handle,
                                               infiniopSoftmaxDescriptor_t *desc,
                                               infiniopTensorDescriptor_t y,
                                               infiniopTensorDescriptor_t x, int axis);
infiniStatus_t infiniopSoftmax(infiniopSoftmaxDescriptor_t desc, void *workspace,
                               size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetSoftmaxWorkspaceSize(infiniopSoftmaxDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroySoftmaxDescriptor(infiniopSoftmaxDescriptor_t desc);

/* x - max - log(sum) along `axis`. Among F16, BF16 and F32, the two types may differ. Within 1 ulp
 * + (11 + G / 2 + |y| / 2) EPS. */
typedef struct InfiniopDescriptor *infiniopLogSoftmaxDescriptor_t;
infiniStatus_t infiniopCreateLogSoftmaxDescriptor(infiniopHandle_t handle,
                                                  infiniopLogSoftmaxDescriptor_t *desc,
                                                  infiniopTensorDescriptor_t y,
                                                  infiniopTensorDescriptor_t x, int axis);
infiniStatus_t infiniopLogSoftmax(infiniopLogSoftmaxDescriptor_t desc, void *workspace,
                                  size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetLogSoftmaxWorkspaceSize(infiniopLogSoftmaxDescriptor_t desc,
                                                  size_t *size);
infiniStatus_t infiniopDestroyLogSoftmaxDescriptor(infiniopLogSoftmaxDescriptor_t desc);

/* For x [..., S, T] with T >= S, row i is a Softmax of its first T - S + i + 1 columns, then 0. */
typedef struct InfiniopDescriptor *infiniopCausalSoftmaxDescriptor_t;
infiniStatus_t infiniopCreateCausalSoftmaxDescriptor(infiniopHandle_t handle,
                                                     infiniopCausalSoftmaxDescriptor_t *desc,
                                                     infiniopTensorDescriptor_t y,
                                                     infiniopTensorDescriptor_t x);
infiniStatus_t infiniopCausalSoftmax(infiniopCausalSoftmaxDescriptor_t desc, void *workspace,
                                     size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetCausalSoftmaxWorkspaceSize(infiniopCausalSoftmaxDescriptor_t desc,
                                                     size_t *size);
infiniStatus_t infiniopDestroyCausalSoftmaxDescriptor(infiniopCausalSoftmaxDescriptor_t desc);

INFINI_API_END

#endif
