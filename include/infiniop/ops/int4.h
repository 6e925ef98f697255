/* Expands the 4-bit weights of AWQ and GPTQ checkpoints to out [K, N], correctly rounded. The rows
 * fall into G groups, each with a scale and a zero for every column. scales [G, N] is F16, BF16 or
 * F32, and out has its type. qweight and zeros are I32 or U32 words of eight nibbles, of which
 * nibble 0 is the lowest. All take any strides. */
#ifndef INFINIOP_OPS_INT4_H
#define INFINIOP_OPS_INT4_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* out[k, n] = (q[k, n] - z[g, n]) scales[g, n], with g = k / (K / G), where G divides K. In qweight
 * [K, N / 8] and zeros [G, N / 8], a word's eight columns are its nibbles 0, 4, 1, 5, 2, 6, 3, 7.
 */
typedef struct InfiniopDescriptor *infiniopDequantizeAWQDescriptor_t;
infiniStatus_t infiniopCreateDequantizeAWQDescriptor(infiniopHandle_t handle,
                                                     infiniopDequantizeAWQDescriptor_t *desc,
                                                     infiniopTensorDescriptor_t out,
                                                     infiniopTensorDescriptor_t qweight,
                                                     infiniopTensorDescriptor_t scales,
                                                     infiniopTensorDescriptor_t zeros);
infiniStatus_t infiniopDequantizeAWQ(infiniopDequantizeAWQDescriptor_t desc, void *workspace,
                                     size_t workspace_size, void *out, const void *qweight,
                                     const void *scales, const void *zeros, void *stream);
infiniStatus_t infiniopGetDequantizeAWQWorkspaceSize(infiniopDequantizeAWQDescriptor_t desc,
                                                     size_t *size);
infiniStatus_t infiniopDestroyDequantizeAWQDescriptor(infiniopDequantizeAWQDescriptor_t desc);

/* out[k, n] = (q[k, n] - z[g, n] - 1) scales[g, n], with g = g_idx[k] modulo G, which is never
 * negative. qweight [ceil(K / 8), N] holds row k in nibble k % 8, and zeros [G, ceil(N / 8)] holds
 * column n in nibble n % 8. g_idx is I32 [K]. */
typedef struct InfiniopDescriptor *infiniopDequantizeGPTQDescriptor_t;
infiniStatus_t infiniopCreateDequantizeGPTQDescriptor(infiniopHandle_t handle,
                                                      infiniopDequantizeGPTQDescriptor_t *desc,
                                                      infiniopTensorDescriptor_t out,
                                                      infiniopTensorDescriptor_t qweight,
                                                      infiniopTensorDescriptor_t scales,
                                                      infiniopTensorDescriptor_t zeros,
                                                      infiniopTensorDescriptor_t g_idx);
infiniStatus_t infiniopDequantizeGPTQ(infiniopDequantizeGPTQDescriptor_t desc, void *workspace,
                                      size_t workspace_size, void *out, const void *qweight,
                                      const void *scales, const void *zeros, const void *g_idx,
                                      void *stream);
infiniStatus_t infiniopGetDequantizeGPTQWorkspaceSize(infiniopDequantizeGPTQDescriptor_t desc,
                                                      size_t *size);
infiniStatus_t infiniopDestroyDequantizeGPTQDescriptor(infiniopDequantizeGPTQDescriptor_t desc);

INFINI_API_END

#endif
