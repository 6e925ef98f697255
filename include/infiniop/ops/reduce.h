/* Operators that reduce many elements to few. They take any strides. */
#ifndef INFINIOP_OPS_REDUCE_H
#define INFINIOP_OPS_REDUCE_H

#include "../operator_descriptor.h"

#include <stdbool.h>

INFINI_API_BEGIN

/* The index of the first maximum along the last axis, which is not empty. A NaN is greater than any
 * number. x [..., C] is of floats or integers; y [...] has an integer type that holds C - 1. */
infiniStatus_t infiniopCreateArgmaxDescriptor(infiniopHandle_t handle,
                                              infiniopOperatorDescriptor_t *desc,
                                              infiniopTensorDescriptor_t y,
                                              infiniopTensorDescriptor_t x);
infiniStatus_t infiniopArgmax(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *y, const void *x, void *stream);

/* The number of places where a == b. They have one shape and one float, integer or BOOL type. y is
 * one I64. */
infiniStatus_t infiniopCreateCountEqualDescriptor(infiniopHandle_t handle,
                                                  infiniopOperatorDescriptor_t *desc,
                                                  infiniopTensorDescriptor_t y,
                                                  infiniopTensorDescriptor_t a,
                                                  infiniopTensorDescriptor_t b);
infiniStatus_t infiniopCountEqual(infiniopOperatorDescriptor_t desc, void *workspace,
                                  size_t workspace_size, void *y, const void *a, const void *b,
                                  void *stream);

/* The gradient of Repeat: each element of dx is the sum of those of dy that it tiles. One float
 * type. Within 1 ulp + 8 EPS times the sum of the terms' magnitudes. */
infiniStatus_t infiniopCreateRepeatBackDescriptor(infiniopHandle_t handle,
                                                  infiniopOperatorDescriptor_t *desc,
                                                  infiniopTensorDescriptor_t dx,
                                                  infiniopTensorDescriptor_t dy);
infiniStatus_t infiniopRepeatBack(infiniopOperatorDescriptor_t desc, void *workspace,
                                  size_t workspace_size, void *dx, const void *dy, void *stream);

/* The min(k, length) largest or smallest of x along `axis`, and where they are. x and values
 * are F16, BF16 or F32, and indices has any integer type that is wide enough. NaN is above
 * everything, and among equals the first wins. Unless `sorted`, the order is unspecified. A run
 * repeats k and axis, and may change the two flags. */
typedef struct InfiniopDescriptor *infiniopTopKDescriptor_t;
infiniStatus_t infiniopCreateTopKDescriptor(infiniopHandle_t handle, infiniopTopKDescriptor_t *desc,
                                            infiniopTensorDescriptor_t values,
                                            infiniopTensorDescriptor_t indices,
                                            infiniopTensorDescriptor_t x, size_t k, size_t axis,
                                            bool largest, bool sorted);
infiniStatus_t infiniopTopK(infiniopTopKDescriptor_t desc, void *workspace, size_t workspace_size,
                            void *values, void *indices, const void *x, size_t k, size_t axis,
                            bool largest, bool sorted, void *stream);
infiniStatus_t infiniopGetTopKWorkspaceSize(infiniopTopKDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyTopKDescriptor(infiniopTopKDescriptor_t desc);

INFINI_API_END

#endif
