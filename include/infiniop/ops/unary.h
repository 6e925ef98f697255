/* Functions of each element. y and x have one shape and one float type, and any strides; y may be
 * x. F16 and BF16 are computed in F32. NaN gives NaN, unless a comment says otherwise. An F32
 * result is correctly rounded, unless a comment gives a bound; F64 calls libm. */
#ifndef INFINIOP_OPS_UNARY_H
#define INFINIOP_OPS_UNARY_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* The absolute value. */
infiniStatus_t infiniopCreateAbsDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopAbs(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* -x */
infiniStatus_t infiniopCreateNegDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopNeg(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* x * x */
infiniStatus_t infiniopCreateSqrDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSqr(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* The square root. */
infiniStatus_t infiniopCreateSqrtDescriptor(infiniopHandle_t handle,
                                            infiniopOperatorDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSqrt(infiniopOperatorDescriptor_t desc, void *workspace,
                            size_t workspace_size, void *y, const void *x, void *stream);

/* 1, -1 or 0; 0 for NaN. */
infiniStatus_t infiniopCreateSgnDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSgn(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* 1 if x > 0, else 0; 0 for NaN. */
infiniStatus_t infiniopCreateStepDescriptor(infiniopHandle_t handle,
                                            infiniopOperatorDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x);
infiniStatus_t infiniopStep(infiniopOperatorDescriptor_t desc, void *workspace,
                            size_t workspace_size, void *y, const void *x, void *stream);

/* Rounds down. */
typedef struct InfiniopDescriptor *infiniopFloorDescriptor_t;
infiniStatus_t infiniopCreateFloorDescriptor(infiniopHandle_t handle,
                                             infiniopFloorDescriptor_t *desc,
                                             infiniopTensorDescriptor_t y,
                                             infiniopTensorDescriptor_t x);
infiniStatus_t infiniopFloor(infiniopFloorDescriptor_t desc, void *workspace, size_t workspace_size,
                             void *y, const void *x, void *stream);
infiniStatus_t infiniopGetFloorWorkspaceSize(infiniopFloorDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyFloorDescriptor(infiniopFloorDescriptor_t desc);

/* Rounds up. */
infiniStatus_t infiniopCreateCeilDescriptor(infiniopHandle_t handle,
                                            infiniopOperatorDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x);
infiniStatus_t infiniopCeil(infiniopOperatorDescriptor_t desc, void *workspace,
                            size_t workspace_size, void *y, const void *x, void *stream);

/* Rounds toward 0. */
infiniStatus_t infiniopCreateTruncDescriptor(infiniopHandle_t handle,
                                             infiniopOperatorDescriptor_t *desc,
                                             infiniopTensorDescriptor_t y,
                                             infiniopTensorDescriptor_t x);
infiniStatus_t infiniopTrunc(infiniopOperatorDescriptor_t desc, void *workspace,
                             size_t workspace_size, void *y, const void *x, void *stream);

/* Rounds to the nearest integer, halves away from 0, as in ggml and unlike NumPy and torch. */
infiniStatus_t infiniopCreateRoundDescriptor(infiniopHandle_t handle,
                                             infiniopOperatorDescriptor_t *desc,
                                             infiniopTensorDescriptor_t y,
                                             infiniopTensorDescriptor_t x);
infiniStatus_t infiniopRound(infiniopOperatorDescriptor_t desc, void *workspace,
                             size_t workspace_size, void *y, const void *x, void *stream);

/* e^x, within 3 ulps. */
infiniStatus_t infiniopCreateExpDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopExp(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* e^x - 1, within 2 ulps. */
infiniStatus_t infiniopCreateExpm1Descriptor(infiniopHandle_t handle,
                                             infiniopOperatorDescriptor_t *desc,
                                             infiniopTensorDescriptor_t y,
                                             infiniopTensorDescriptor_t x);
infiniStatus_t infiniopExpm1(infiniopOperatorDescriptor_t desc, void *workspace,
                             size_t workspace_size, void *y, const void *x, void *stream);

/* The natural logarithm, within 2 ulps. */
infiniStatus_t infiniopCreateLogDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopLog(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* The sine, within 2.5 ulps. */
infiniStatus_t infiniopCreateSinDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSin(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* The cosine, within 2.5 ulps. */
infiniStatus_t infiniopCreateCosDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopCos(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* The hyperbolic tangent, within 3 ulps. */
typedef struct InfiniopDescriptor *infiniopTanhDescriptor_t;
infiniStatus_t infiniopCreateTanhDescriptor(infiniopHandle_t handle, infiniopTanhDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x);
infiniStatus_t infiniopTanh(infiniopTanhDescriptor_t desc, void *workspace, size_t workspace_size,
                            void *y, const void *x, void *stream);
infiniStatus_t infiniopGetTanhWorkspaceSize(infiniopTanhDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyTanhDescriptor(infiniopTanhDescriptor_t desc);

/* max(x, 0) */
typedef struct InfiniopDescriptor *infiniopReluDescriptor_t;
infiniStatus_t infiniopCreateReluDescriptor(infiniopHandle_t handle, infiniopReluDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x);
infiniStatus_t infiniopRelu(infiniopReluDescriptor_t desc, void *workspace, size_t workspace_size,
                            void *y, const void *x, void *stream);
infiniStatus_t infiniopGetReluWorkspaceSize(infiniopReluDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyReluDescriptor(infiniopReluDescriptor_t desc);

/* x if x > 0, else e^x - 1, within 2 ulps. */
infiniStatus_t infiniopCreateEluDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopElu(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* 1 / (1 + e^-x), within 4 ulps + 1e-38. */
typedef struct InfiniopDescriptor *infiniopSigmoidDescriptor_t;
infiniStatus_t infiniopCreateSigmoidDescriptor(infiniopHandle_t handle,
                                               infiniopSigmoidDescriptor_t *desc,
                                               infiniopTensorDescriptor_t y,
                                               infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSigmoid(infiniopSigmoidDescriptor_t desc, void *workspace,
                               size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetSigmoidWorkspaceSize(infiniopSigmoidDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroySigmoidDescriptor(infiniopSigmoidDescriptor_t desc);

/* x * sigmoid(x), within 4 ulps + 1e-36. */
typedef struct InfiniopDescriptor *infiniopSiluDescriptor_t;
infiniStatus_t infiniopCreateSiluDescriptor(infiniopHandle_t handle, infiniopSiluDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSilu(infiniopSiluDescriptor_t desc, void *workspace, size_t workspace_size,
                            void *y, const void *x, void *stream);
infiniStatus_t infiniopGetSiluWorkspaceSize(infiniopSiluDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroySiluDescriptor(infiniopSiluDescriptor_t desc);

/* clamp((x + 3) / 6, 0, 1), within 2 ulps. */
infiniStatus_t infiniopCreateHardSigmoidDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc,
                                                   infiniopTensorDescriptor_t y,
                                                   infiniopTensorDescriptor_t x);
infiniStatus_t infiniopHardSigmoid(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *y, const void *x, void *stream);

/* x * hardsigmoid(x), within 3 ulps. */
typedef struct InfiniopDescriptor *infiniopHardSwishDescriptor_t;
infiniStatus_t infiniopCreateHardSwishDescriptor(infiniopHandle_t handle,
                                                 infiniopHardSwishDescriptor_t *desc,
                                                 infiniopTensorDescriptor_t y,
                                                 infiniopTensorDescriptor_t x);
infiniStatus_t infiniopHardSwish(infiniopHardSwishDescriptor_t desc, void *workspace,
                                 size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetHardSwishWorkspaceSize(infiniopHardSwishDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyHardSwishDescriptor(infiniopHardSwishDescriptor_t desc);

/* x / 2 * (1 + erf(x / sqrt(2))), within 4 ulps + 2e-7. It is torch's gelu, and ggml's gelu_erf. */
typedef struct InfiniopDescriptor *infiniopGeluDescriptor_t;
infiniStatus_t infiniopCreateGeluDescriptor(infiniopHandle_t handle, infiniopGeluDescriptor_t *desc,
                                            infiniopTensorDescriptor_t y,
                                            infiniopTensorDescriptor_t x);
infiniStatus_t infiniopGelu(infiniopGeluDescriptor_t desc, void *workspace, size_t workspace_size,
                            void *y, const void *x, void *stream);
infiniStatus_t infiniopGetGeluWorkspaceSize(infiniopGeluDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyGeluDescriptor(infiniopGeluDescriptor_t desc);

/* x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))), within 4 ulps + 2e-8. This
 * approximation of Gelu is ggml's gelu. */
typedef struct InfiniopDescriptor *infiniopGeluTanhDescriptor_t;
infiniStatus_t infiniopCreateGeluTanhDescriptor(infiniopHandle_t handle,
                                                infiniopGeluTanhDescriptor_t *desc,
                                                infiniopTensorDescriptor_t y,
                                                infiniopTensorDescriptor_t x);
infiniStatus_t infiniopGeluTanh(infiniopGeluTanhDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetGeluTanhWorkspaceSize(infiniopGeluTanhDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyGeluTanhDescriptor(infiniopGeluTanhDescriptor_t desc);

/* x * sigmoid(1.702 * x), within 4 ulps + 2e-8. */
typedef struct InfiniopDescriptor *infiniopQuickGeluDescriptor_t;
infiniStatus_t infiniopCreateQuickGeluDescriptor(infiniopHandle_t handle,
                                                 infiniopQuickGeluDescriptor_t *desc,
                                                 infiniopTensorDescriptor_t y,
                                                 infiniopTensorDescriptor_t x);
infiniStatus_t infiniopQuickGelu(infiniopQuickGeluDescriptor_t desc, void *workspace,
                                 size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetQuickGeluWorkspaceSize(infiniopQuickGeluDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyQuickGeluDescriptor(infiniopQuickGeluDescriptor_t desc);

/* x if x > 0, else slope * x, for a finite slope. */
infiniStatus_t infiniopCreateLeakyReluDescriptor(infiniopHandle_t handle,
                                                 infiniopOperatorDescriptor_t *desc,
                                                 infiniopTensorDescriptor_t y,
                                                 infiniopTensorDescriptor_t x, float slope);
infiniStatus_t infiniopLeakyRelu(infiniopOperatorDescriptor_t desc, void *workspace,
                                 size_t workspace_size, void *y, const void *x, void *stream);

/* x if beta * x > threshold, else log(1 + e^(beta * x)) / beta. beta is finite, and neither 0 nor
 * subnormal; threshold is not NaN. With ggml's beta of 1 and threshold of 20, it is within 4.5
 * ulps. */
typedef struct InfiniopDescriptor *infiniopSoftplusDescriptor_t;
infiniStatus_t infiniopCreateSoftplusDescriptor(infiniopHandle_t handle,
                                                infiniopSoftplusDescriptor_t *desc,
                                                infiniopTensorDescriptor_t y,
                                                infiniopTensorDescriptor_t x, float beta,
                                                float threshold);
infiniStatus_t infiniopSoftplus(infiniopSoftplusDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetSoftplusWorkspaceSize(infiniopSoftplusDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroySoftplusDescriptor(infiniopSoftplusDescriptor_t desc);

INFINI_API_END

#endif
