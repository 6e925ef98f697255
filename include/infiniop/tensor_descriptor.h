/* A tensor descriptor holds a dtype, a shape and strides, but no data. */
#ifndef INFINIOP_TENSOR_DESCRIPTOR_H
#define INFINIOP_TENSOR_DESCRIPTOR_H

#include "../infinicore.h"
#include "limits.h"

INFINI_API_BEGIN

typedef struct InfiniopTensorDescriptor *infiniopTensorDescriptor_t;

/* Axes are row-major. Strides count elements and may be zero or negative; NULL means dense.
 * ndim 0 is a scalar, whose shape may be NULL. Both arrays are copied. */
infiniStatus_t infiniopCreateTensorDescriptor(infiniopTensorDescriptor_t *desc, size_t ndim,
                                              const size_t *shape, const ptrdiff_t *strides,
                                              infiniDtype_t dtype);
infiniStatus_t infiniopDestroyTensorDescriptor(infiniopTensorDescriptor_t desc);

/* What a descriptor holds. `shape` and `strides` have room for ndim entries, and may be NULL if
 * that is 0. A stride that cannot matter, of an empty tensor or along a length of 1, may differ
 * from the one that was given. */
infiniStatus_t infiniopGetTensorDtype(infiniopTensorDescriptor_t desc, infiniDtype_t *dtype);
infiniStatus_t infiniopGetTensorNdim(infiniopTensorDescriptor_t desc, size_t *ndim);
infiniStatus_t infiniopGetTensorShape(infiniopTensorDescriptor_t desc, size_t *shape);
infiniStatus_t infiniopGetTensorStrides(infiniopTensorDescriptor_t desc, ptrdiff_t *strides);

/* The values and the bytes in one block of a dtype; only a quantized type has more than one value.
 * A quantized tensor's shape and strides still count values. Its last stride is 1, its last length
 * and other strides are whole blocks, and its data is aligned to 2 bytes (MXFP4 to 1). Only Dup,
 * Rearrange, Cpy, GetRows, Embedding, MulMat and MulMatId take one. */
infiniStatus_t infiniopGetDtypeBlock(infiniDtype_t dtype, size_t *length, size_t *bytes);

INFINI_API_END

#ifdef __cplusplus
extern "C++" inline infiniStatus_t infiniopCreateTensorDescriptor(infiniopTensorDescriptor_t *desc,
                                                                  infiniDtype_t dtype, size_t ndim,
                                                                  const int64_t *dims,
                                                                  const ptrdiff_t *strides) {
    /* A negative length turns into one past INFINIOP_MAX_EXTENT, and is refused. */
    return infiniopCreateTensorDescriptor(desc, ndim, reinterpret_cast<const size_t *>(dims),
                                          strides, dtype);
}
#endif

#endif
