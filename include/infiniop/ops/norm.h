/* Normalization. The tensors have one shape, of rank 1 or more, one float type and any strides; the
 * output may be an input. eps is finite and not negative. No sum of x overflows, underflows or
 * cancels, however large, small or far from 0 a row is. */
#ifndef INFINIOP_OPS_NORM_H
#define INFINIOP_OPS_NORM_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* (x - mean) / sqrt(variance + eps) along the last axis, with the biased variance. Within 8 ulps +
 * 4 EPS. */
infiniStatus_t infiniopCreateNormDescriptor(infiniopHandle_t handle,
                                            infiniopOperatorDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x, float eps);
infiniStatus_t infiniopNorm(infiniopOperatorDescriptor_t desc, void *workspace,
                            size_t workspace_size, void *y, const void *x, void *stream);

/* w * x / sqrt(mean(x^2) + eps) along the last axis. w is [D], or NULL for none. It has x's type
 * or, beside F16, BF16 or F32, any of those three. Within 8 ulps. */
typedef struct InfiniopDescriptor *infiniopRMSNormDescriptor_t;
infiniStatus_t infiniopCreateRMSNormDescriptor(infiniopHandle_t handle,
                                               infiniopRMSNormDescriptor_t *desc,
                                               infiniopTensorDescriptor_t y,
                                               infiniopTensorDescriptor_t x,
                                               infiniopTensorDescriptor_t w, float eps);
infiniStatus_t infiniopRMSNorm(infiniopRMSNormDescriptor_t desc, void *workspace,
                               size_t workspace_size, void *y, const void *x, const void *w,
                               void *stream);
infiniStatus_t infiniopGetRMSNormWorkspaceSize(infiniopRMSNormDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyRMSNormDescriptor(infiniopRMSNormDescriptor_t desc);

/* x / max(sqrt(sum(x^2)), eps) along the last axis. Within 8 ulps. */
infiniStatus_t infiniopCreateL2NormDescriptor(infiniopHandle_t handle,
                                              infiniopOperatorDescriptor_t *desc,
                                              infiniopTensorDescriptor_t y,
                                              infiniopTensorDescriptor_t x, float eps);
infiniStatus_t infiniopL2Norm(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *y, const void *x, void *stream);

/* Norm over each group of ceil(C / groups) channels of x [..., C, H, W]. groups is 1 or more, and
 * the last group may be smaller. */
infiniStatus_t infiniopCreateGroupNormDescriptor(infiniopHandle_t handle,
                                                 infiniopOperatorDescriptor_t *desc,
                                                 infiniopTensorDescriptor_t y,
                                                 infiniopTensorDescriptor_t x, int groups,
                                                 float eps);
infiniStatus_t infiniopGroupNorm(infiniopOperatorDescriptor_t desc, void *workspace,
                                 size_t workspace_size, void *y, const void *x, void *stream);

/* The gradient of RMSNorm without w: (dy - x * mean(x * dy) / m) / sqrt(m), m = mean(x^2) + eps. dy
 * is not rescaled, so x * dy must be within the range of the type computed in. Within 1 ulp + 8 EPS
 * times the sum of the terms' magnitudes. */
infiniStatus_t infiniopCreateRMSNormBackDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc,
                                                   infiniopTensorDescriptor_t dx,
                                                   infiniopTensorDescriptor_t dy,
                                                   infiniopTensorDescriptor_t x, float eps);
infiniStatus_t infiniopRMSNormBack(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *dx, const void *dy, const void *x,
                                   void *stream);

/* residual_out = a + b, correctly rounded, and y is RMSNorm of residual_out as it is stored. Either
 * output may be either input. */
typedef struct InfiniopDescriptor *infiniopAddRMSNormDescriptor_t;
infiniStatus_t infiniopCreateAddRMSNormDescriptor(
    infiniopHandle_t handle, infiniopAddRMSNormDescriptor_t *desc, infiniopTensorDescriptor_t y,
    infiniopTensorDescriptor_t residual_out, infiniopTensorDescriptor_t a,
    infiniopTensorDescriptor_t b, infiniopTensorDescriptor_t w, float eps);
infiniStatus_t infiniopAddRMSNorm(infiniopAddRMSNormDescriptor_t desc, void *workspace,
                                  size_t workspace_size, void *y, void *residual_out, const void *a,
                                  const void *b, const void *w, void *stream);
infiniStatus_t infiniopGetAddRMSNormWorkspaceSize(infiniopAddRMSNormDescriptor_t desc,
                                                  size_t *size);
infiniStatus_t infiniopDestroyAddRMSNormDescriptor(infiniopAddRMSNormDescriptor_t desc);

/* Along the last axis, std = sqrt(variance + eps), xhat = (x - mean) / std and y = xhat * w + bias.
 * std has x's type and lacks its last axis, which is not empty. w and bias are as RMSNorm's w. All
 * but y and x may be NULL. y is within 1 ulp + |w| * (9 |xhat| + 4) EPS. */
typedef struct InfiniopDescriptor *infiniopLayerNormDescriptor_t;
infiniStatus_t infiniopCreateLayerNormDescriptor(
    infiniopHandle_t handle, infiniopLayerNormDescriptor_t *desc, infiniopTensorDescriptor_t y,
    infiniopTensorDescriptor_t xhat, infiniopTensorDescriptor_t std, infiniopTensorDescriptor_t x,
    infiniopTensorDescriptor_t w, infiniopTensorDescriptor_t bias, float eps);
infiniStatus_t infiniopLayerNorm(infiniopLayerNormDescriptor_t desc, void *workspace,
                                 size_t workspace_size, void *y, void *xhat, void *std,
                                 const void *x, const void *w, const void *bias, void *stream);
infiniStatus_t infiniopGetLayerNormWorkspaceSize(infiniopLayerNormDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyLayerNormDescriptor(infiniopLayerNormDescriptor_t desc);

INFINI_API_END

#endif
