/* The routers of a mixture of experts. For each row of x [N, E] they choose `topk` experts, from 1
 * to E, best first. NaN is above everything, and among equals the first wins. x is F16, BF16 or
 * F32, with any strides. values (F32) and indices (I32) are dense [N, topk], and have no
 * descriptors. */
#ifndef INFINIOP_OPS_ROUTING_H
#define INFINIOP_OPS_ROUTING_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* The largest of x, and their softmax over the row. Unless `norm` is 0, it is over those alone, so
 * that they add up to 1. The bound is Softmax's. */
typedef struct InfiniopDescriptor *infiniopTopksoftmaxDescriptor_t;
infiniStatus_t infiniopCreateTopksoftmaxDescriptor(infiniopHandle_t handle,
                                                   infiniopTopksoftmaxDescriptor_t *desc,
                                                   infiniopTensorDescriptor_t x);
infiniStatus_t infiniopTopksoftmax(infiniopTopksoftmaxDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *values, void *indices,
                                   const void *x, size_t topk, int norm, void *stream);
infiniStatus_t infiniopGetTopksoftmaxWorkspaceSize(infiniopTopksoftmaxDescriptor_t desc,
                                                   size_t *size);
infiniStatus_t infiniopDestroyTopksoftmaxDescriptor(infiniopTopksoftmaxDescriptor_t desc);

/* DeepSeek-V3's router, for E = 256 and an F32 bias [256]. With s = sigmoid(x) and c = s + bias,
 * each of 8 groups of 32 adjacent experts scores the sum of its two largest c. Outside the best 4
 * groups c becomes 0. The largest c are chosen, and their values are factor s / (1e-9 + the sum of
 * their s), within 17 ulps. `factor` is finite. */
typedef struct InfiniopDescriptor *infiniopTopkrouterDescriptor_t;
infiniStatus_t infiniopCreateTopkrouterDescriptor(infiniopHandle_t handle,
                                                  infiniopTopkrouterDescriptor_t *desc,
                                                  infiniopTensorDescriptor_t x,
                                                  infiniopTensorDescriptor_t bias);
infiniStatus_t infiniopTopkrouter(infiniopTopkrouterDescriptor_t desc, void *workspace,
                                  size_t workspace_size, void *values, void *indices, const void *x,
                                  const void *bias, float factor, size_t topk, void *stream);
infiniStatus_t infiniopGetTopkrouterWorkspaceSize(infiniopTopkrouterDescriptor_t desc,
                                                  size_t *size);
infiniStatus_t infiniopDestroyTopkrouterDescriptor(infiniopTopkrouterDescriptor_t desc);

INFINI_API_END

#endif
