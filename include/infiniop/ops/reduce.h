/* Operators that reduce many elements to few. They take any strides. */
#ifndef INFINIOP_OPS_REDUCE_H
#define INFINIOP_OPS_REDUCE_H

#include "../operator_descriptor.h"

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
 * type. */
infiniStatus_t infiniopCreateRepeatBackDescriptor(infiniopHandle_t handle,
                                                  infiniopOperatorDescriptor_t *desc,
                                                  infiniopTensorDescriptor_t dx,
                                                  infiniopTensorDescriptor_t dy);
infiniStatus_t infiniopRepeatBack(infiniopOperatorDescriptor_t desc, void *workspace,
                                  size_t workspace_size, void *dx, const void *dy, void *stream);

INFINI_API_END

#endif
