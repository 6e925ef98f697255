/* Operators on rows chosen by index. They take any strides, and ids of any integer type. An id
 * outside [0, V) refuses the run, which then writes nothing. */
#ifndef INFINIOP_OPS_INDEXING_H
#define INFINIOP_OPS_INDEXING_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* y[b..., n..., :] = table[b..., ids[b..., n...], :], for table [b..., V, D] and ids [b..., n...].
 * y has the table's dtype or, for a table of floats, any float type. A quantized table gives
 * floats. */
infiniStatus_t infiniopCreateGetRowsDescriptor(infiniopHandle_t handle,
                                               infiniopOperatorDescriptor_t *desc,
                                               infiniopTensorDescriptor_t y,
                                               infiniopTensorDescriptor_t table,
                                               infiniopTensorDescriptor_t ids);
infiniStatus_t infiniopGetRows(infiniopOperatorDescriptor_t desc, void *workspace,
                               size_t workspace_size, void *y, const void *table, const void *ids,
                               void *stream);

/* dtable [V, D] is the sum of the rows of dy [n..., D], each in the row that ids [n...] names, and
 * 0 elsewhere. One float type. Within 1 ulp + 8 EPS times the sum of the terms' magnitudes. */
infiniStatus_t infiniopCreateGetRowsBackDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc,
                                                   infiniopTensorDescriptor_t dtable,
                                                   infiniopTensorDescriptor_t dy,
                                                   infiniopTensorDescriptor_t ids);
infiniStatus_t infiniopGetRowsBack(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *dtable, const void *dy,
                                   const void *ids, void *stream);

/* GetRows for one table, weight [V, D], as InfiniCore has it: without a workspace. */
typedef struct InfiniopDescriptor *infiniopEmbeddingDescriptor_t;
infiniStatus_t infiniopCreateEmbeddingDescriptor(infiniopHandle_t handle,
                                                 infiniopEmbeddingDescriptor_t *desc,
                                                 infiniopTensorDescriptor_t out,
                                                 infiniopTensorDescriptor_t ids,
                                                 infiniopTensorDescriptor_t weight);
infiniStatus_t infiniopEmbedding(infiniopEmbeddingDescriptor_t desc, void *out, const void *ids,
                                 const void *weight, void *stream);
infiniStatus_t infiniopDestroyEmbeddingDescriptor(infiniopEmbeddingDescriptor_t desc);

/* The last token of each of R packed sequences: row r of out is row offsets[r + 1] - 1 of hidden.
 * hidden is [B, S, D], which counts as V = B S rows, and out [1, R, D]; or they are [V, D] and
 * [R, D]. They have one float type. offsets is [R + 1]. There is no workspace. */
typedef struct InfiniopDescriptor *infiniopSelectLastTokenHiddenDescriptor_t;
infiniStatus_t infiniopCreateSelectLastTokenHiddenDescriptor(
    infiniopHandle_t handle, infiniopSelectLastTokenHiddenDescriptor_t *desc,
    infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t hidden,
    infiniopTensorDescriptor_t offsets);
infiniStatus_t infiniopSelectLastTokenHidden(infiniopSelectLastTokenHiddenDescriptor_t desc,
                                             void *out, const void *hidden, const void *offsets,
                                             void *stream);
infiniStatus_t
infiniopDestroySelectLastTokenHiddenDescriptor(infiniopSelectLastTokenHiddenDescriptor_t desc);

INFINI_API_END

#endif
