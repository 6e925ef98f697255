/* RandomSample draws a token from a row of logits (InfiniCore calls them `probs`).
 *
 * Tokens rank by logit descending, then by id. If random_val, topp or temperature is 0, or topk is
 * 1, the first-ranked token is the result. Otherwise a token weighs exp((x - max) / temperature).
 * Of the first topk ranks (all, if topk <= 0), the shortest prefix is kept that holds topp of the
 * whole row's weight. The result is the first kept token whose cumulative weight exceeds random_val
 * times the kept weight.
 *
 * probs:  [V], or [B, V] with any row stride; last stride 1; F16, BF16, F32 or, on the CPU, F64.
 * result: a scalar, or [B]; any integer type that holds V - 1.
 * random_val and topp lie in [0, 1]; temperature is finite and not negative.
 *
 * A row with a NaN, or with nothing but -inf, gets -1 (all bits set) and makes the call return
 * INFINI_STATUS_BAD_PARAM. The other rows still get their tokens.
 */
#ifndef INFINIOP_OPS_RANDOM_SAMPLE_H
#define INFINIOP_OPS_RANDOM_SAMPLE_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

typedef struct InfiniopDescriptor *infiniopRandomSampleDescriptor_t;

infiniStatus_t infiniopCreateRandomSampleDescriptor(infiniopHandle_t handle,
                                                    infiniopRandomSampleDescriptor_t *desc,
                                                    infiniopTensorDescriptor_t result,
                                                    infiniopTensorDescriptor_t probs);
infiniStatus_t infiniopRandomSample(infiniopRandomSampleDescriptor_t desc, void *workspace,
                                    size_t workspace_size, void *result, const void *probs,
                                    float random_val, float topp, int topk, float temperature,
                                    void *stream);

/* The four parameter arrays are in host memory and have batch_size = B entries each. */
infiniStatus_t infiniopCreateRandomSampleBatchDescriptor(infiniopHandle_t handle,
                                                         infiniopRandomSampleDescriptor_t *desc,
                                                         infiniopTensorDescriptor_t result,
                                                         infiniopTensorDescriptor_t probs);
infiniStatus_t infiniopRandomSampleBatch(infiniopRandomSampleDescriptor_t desc, void *workspace,
                                         size_t workspace_size, void *result, const void *probs,
                                         const float *random_val, const float *topp,
                                         const int *topk, const float *temperature, int batch_size,
                                         void *stream);

/* For descriptors of either form. */
infiniStatus_t infiniopGetRandomSampleWorkspaceSize(infiniopRandomSampleDescriptor_t desc,
                                                    size_t *size);
infiniStatus_t infiniopDestroyRandomSampleDescriptor(infiniopRandomSampleDescriptor_t desc);

INFINI_API_END

#endif
