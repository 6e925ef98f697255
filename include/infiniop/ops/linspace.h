/* Linspace fills y [steps] with evenly spaced values from start to end; one step gives start.
 *
 * y is of floats or integers, with any stride. start and end each hold one float or integer, in
 * host memory. An end point that y's type cannot hold refuses the run; only a float type holds an
 * infinity or a NaN. For an integer y the end points are truncated first.
 *
 * F32, F64 and integers are bit for bit those of torch.linspace, except where that overflows. F16
 * and BF16 are computed in F64 and rounded once. Finite end points give finite values, of which the
 * first and the last equal the end points in y's type.
 */
#ifndef INFINIOP_OPS_LINSPACE_H
#define INFINIOP_OPS_LINSPACE_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

infiniStatus_t infiniopCreateLinspaceDescriptor(infiniopHandle_t handle,
                                                infiniopOperatorDescriptor_t *desc,
                                                infiniopTensorDescriptor_t y,
                                                infiniopTensorDescriptor_t start,
                                                infiniopTensorDescriptor_t end);
infiniStatus_t infiniopLinspace(infiniopOperatorDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *y, const void *start, const void *end,
                                void *stream);

INFINI_API_END

#endif
