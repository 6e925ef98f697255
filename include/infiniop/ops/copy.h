/* Operators that move elements. They take any strides, and unless a comment says otherwise, their
 * tensors share one dtype, which may be any. */
#ifndef INFINIOP_OPS_COPY_H
#define INFINIOP_OPS_COPY_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* y = x, of one shape. y may be x. */
infiniStatus_t infiniopCreateDupDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x);
infiniStatus_t infiniopDup(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *x, void *stream);

/* The n-th element of src, in row-major order, goes to the n-th of dst: the shapes may differ, but
 * not the counts. It converts between any float and integer types. Floats round to nearest even;
 * a float becomes an integer by truncating and saturating, with 0 for NaN; integers wrap round.
 * A quantized src goes to a float type or its own. Floats go, by way of F32, to Q4_0, Q4_1, Q5_0,
 * Q5_1 or Q8_0; a block that is not finite, or whose scales overflow F16, refuses the run.
 * A quantized format also goes to its packed form and back, without loss, in the same shape. dst
 * may be src. */
infiniStatus_t infiniopCreateCpyDescriptor(infiniopHandle_t handle,
                                           infiniopOperatorDescriptor_t *desc,
                                           infiniopTensorDescriptor_t dst,
                                           infiniopTensorDescriptor_t src);
infiniStatus_t infiniopCpy(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *dst, const void *src, void *stream);

/* x tiled to y's shape. With the last axes aligned, each length of x divides y's. */
infiniStatus_t infiniopCreateRepeatDescriptor(infiniopHandle_t handle,
                                              infiniopOperatorDescriptor_t *desc,
                                              infiniopTensorDescriptor_t y,
                                              infiniopTensorDescriptor_t x);
infiniStatus_t infiniopRepeat(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *y, const void *x, void *stream);

/* a, then b, along `axis`, which counts from the end if negative. The other axes are equal. */
infiniStatus_t infiniopCreateConcatDescriptor(infiniopHandle_t handle,
                                              infiniopOperatorDescriptor_t *desc,
                                              infiniopTensorDescriptor_t y,
                                              infiniopTensorDescriptor_t a,
                                              infiniopTensorDescriptor_t b, int axis);
infiniStatus_t infiniopConcat(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *y, const void *a, const void *b,
                              void *stream);

/* x with margins. `pad` is an array of int: (before, after) for the last axis, then for the one
 * before it, and so on, none negative. `pad_size` is in bytes. The dtype is a float or an integer.
 *   "constant" or NULL  margins of `value`, which an integer type must hold exactly
 *   "reflect"           mirrored about the edge element; a margin is shorter than its axis
 *   "replicate"         copies of the edge element
 *   "circular"          wrapped round; a margin is no longer than its axis
 */
typedef struct InfiniopDescriptor *infiniopPadDescriptor_t;
infiniStatus_t infiniopCreatePadDescriptor(infiniopHandle_t handle, infiniopPadDescriptor_t *desc,
                                           infiniopTensorDescriptor_t y,
                                           infiniopTensorDescriptor_t x, void *pad, size_t pad_size,
                                           const char *mode, double value);
infiniStatus_t infiniopPad(infiniopPadDescriptor_t desc, void *workspace, size_t workspace_size,
                           void *y, const void *x, void *stream);
infiniStatus_t infiniopGetPadWorkspaceSize(infiniopPadDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyPadDescriptor(infiniopPadDescriptor_t desc);

/* y = a, but a + b inside a window of b's shape. The window lies within y's row-major order,
 * whatever y's own strides: it starts at element `offset`, and has `strides`, one for each axis of
 * b. NULL takes those of y's last axes. Where a window overlaps itself, the last of b's elements
 * counts. b has no more axes or elements than a. Floats or integers. y may be a. */
infiniStatus_t
infiniopCreateAccDescriptor(infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc,
                            infiniopTensorDescriptor_t y, infiniopTensorDescriptor_t a,
                            infiniopTensorDescriptor_t b, const ptrdiff_t *strides, size_t offset);
infiniStatus_t infiniopAcc(infiniopOperatorDescriptor_t desc, void *workspace,
                           size_t workspace_size, void *y, const void *a, const void *b,
                           void *stream);

/* Dup under InfiniCore's name, which takes no workspace. */
typedef struct InfiniopDescriptor *infiniopRearrangeDescriptor_t;
infiniStatus_t infiniopCreateRearrangeDescriptor(infiniopHandle_t handle,
                                                 infiniopRearrangeDescriptor_t *desc,
                                                 infiniopTensorDescriptor_t dst,
                                                 infiniopTensorDescriptor_t src);
infiniStatus_t infiniopRearrange(infiniopRearrangeDescriptor_t desc, void *dst, const void *src,
                                 void *stream);
infiniStatus_t infiniopDestroyRearrangeDescriptor(infiniopRearrangeDescriptor_t desc);

INFINI_API_END

#endif
