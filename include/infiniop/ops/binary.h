/* Functions of two elements, with any strides. The output may be an input of the same layout.
 *
 * In Add, Sub, Mul and Div, shapes are aligned at their last axes, and missing axes have length 1.
 * On each axis, a has c's length or 1, and b has a length that divides c's: index i of c reads
 * index i % length of b. At least one of them has c's length. So NumPy's broadcasting and ggml's
 * tiling both work. The three have any float types, and are computed in F64 if one is F64, else in
 * F32; or they share one integer type, and wrap round. Div takes no integers. In F32 the four are
 * correctly rounded. */
#ifndef INFINIOP_OPS_BINARY_H
#define INFINIOP_OPS_BINARY_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

typedef struct InfiniopDescriptor *infiniopAddDescriptor_t;
infiniStatus_t infiniopCreateAddDescriptor(infiniopHandle_t handle, infiniopAddDescriptor_t *desc,
                                           infiniopTensorDescriptor_t c,
                                           infiniopTensorDescriptor_t a,
                                           infiniopTensorDescriptor_t b);
infiniStatus_t infiniopAdd(infiniopAddDescriptor_t desc, void *workspace, size_t workspace_size,
                           void *c, const void *a, const void *b, void *stream);
infiniStatus_t infiniopGetAddWorkspaceSize(infiniopAddDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyAddDescriptor(infiniopAddDescriptor_t desc);

typedef struct InfiniopDescriptor *infiniopSubDescriptor_t;
infiniStatus_t infiniopCreateSubDescriptor(infiniopHandle_t handle, infiniopSubDescriptor_t *desc,
                                           infiniopTensorDescriptor_t c,
                                           infiniopTensorDescriptor_t a,
                                           infiniopTensorDescriptor_t b);
infiniStatus_t infiniopSub(infiniopSubDescriptor_t desc, void *workspace, size_t workspace_size,
                           void *c, const void *a, const void *b, void *stream);
infiniStatus_t infiniopGetSubWorkspaceSize(infiniopSubDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroySubDescriptor(infiniopSubDescriptor_t desc);

typedef struct InfiniopDescriptor *infiniopMulDescriptor_t;
infiniStatus_t infiniopCreateMulDescriptor(infiniopHandle_t handle, infiniopMulDescriptor_t *desc,
                                           infiniopTensorDescriptor_t c,
                                           infiniopTensorDescriptor_t a,
                                           infiniopTensorDescriptor_t b);
infiniStatus_t infiniopMul(infiniopMulDescriptor_t desc, void *workspace, size_t workspace_size,
                           void *c, const void *a, const void *b, void *stream);
infiniStatus_t infiniopGetMulWorkspaceSize(infiniopMulDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyMulDescriptor(infiniopMulDescriptor_t desc);

infiniStatus_t infiniopCreateDivDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t c,
                                           infiniopTensorDescriptor_t a,
                                           infiniopTensorDescriptor_t b);
infiniStatus_t infiniopDiv(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *c, const void *a, const void *b,
                           void *stream);

/* dy * s * (1 + x * (1 - s)) with s = sigmoid(x). One shape and one float type. Within 4 ulps + EPS
 * * |dy|. */
infiniStatus_t infiniopCreateSiluBackDescriptor(infiniopHandle_t handle,
                                                infiniopOperatorDescriptor_t *desc,
                                                infiniopTensorDescriptor_t dx,
                                                infiniopTensorDescriptor_t dy,
                                                infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSiluBack(infiniopOperatorDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *dx, const void *dy, const void *x,
                                void *stream);

/* a * b * sigmoid(b): a is "up" and b is the gate. One shape and one float type. Within 1 ulp + |a|
 * times Silu's bound. */
typedef struct InfiniopDescriptor *infiniopSwiGLUDescriptor_t;
infiniStatus_t infiniopCreateSwiGLUDescriptor(infiniopHandle_t handle,
                                              infiniopSwiGLUDescriptor_t *desc,
                                              infiniopTensorDescriptor_t c,
                                              infiniopTensorDescriptor_t a,
                                              infiniopTensorDescriptor_t b);
infiniStatus_t infiniopSwiGLU(infiniopSwiGLUDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *c, const void *a, const void *b,
                              void *stream);
infiniStatus_t infiniopGetSwiGLUWorkspaceSize(infiniopSwiGLUDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroySwiGLUDescriptor(infiniopSwiGLUDescriptor_t desc);

/* SwiGLU of the two halves of a row: y [..., d] is silu(x[..., :d]) * x[..., d:], for x [..., 2 d].
 * One float type. y shares no memory with x. */
typedef struct InfiniopDescriptor *infiniopSiluAndMulDescriptor_t;
infiniStatus_t infiniopCreateSiluAndMulDescriptor(infiniopHandle_t handle,
                                                  infiniopSiluAndMulDescriptor_t *desc,
                                                  infiniopTensorDescriptor_t y,
                                                  infiniopTensorDescriptor_t x);
infiniStatus_t infiniopSiluAndMul(infiniopSiluAndMulDescriptor_t desc, void *workspace,
                                  size_t workspace_size, void *y, const void *x, void *stream);
infiniStatus_t infiniopGetSiluAndMulWorkspaceSize(infiniopSiluAndMulDescriptor_t desc,
                                                  size_t *size);
infiniStatus_t infiniopDestroySiluAndMulDescriptor(infiniopSiluAndMulDescriptor_t desc);

INFINI_API_END

#endif
