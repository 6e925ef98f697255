/* Resampling to another shape. */
#ifndef INFINIOP_OPS_UPSCALE_H
#define INFINIOP_OPS_UPSCALE_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

typedef enum INFINI_ANY_INT {
    /* Every axis may change. Index i reads trunc(i / (out / in)), worked out in F32. Any dtype. */
    INFINIOP_UPSCALE_NEAREST = 0,
    /* The last two axes may change. Index i lies at (i + 1/2) * in / out - 1/2. Floats. */
    INFINIOP_UPSCALE_BILINEAR = 1,
    /* The same, but index i lies at i * (in - 1) / (out - 1). */
    INFINIOP_UPSCALE_BILINEAR_ALIGN_CORNERS = 2
} infiniopUpscaleMode_t;

/* y and x have one rank and one dtype, and any strides; x is not empty. An axis that changes may
 * shrink too, and is at most INFINIOP_MAX_RESIZED_LENGTH long. `mode` is an infiniopUpscaleMode_t.
 * Nearest follows ggml; for some sizes torch picks the pixel beside it. Bilinear is within 1 ulp +
 * 4 EPS * max |x|. */
infiniStatus_t infiniopCreateUpscaleDescriptor(infiniopHandle_t handle,
                                               infiniopOperatorDescriptor_t *desc,
                                               infiniopTensorDescriptor_t y,
                                               infiniopTensorDescriptor_t x,
                                               infiniopUpscaleMode_t mode);
infiniStatus_t infiniopUpscale(infiniopOperatorDescriptor_t desc, void *workspace,
                               size_t workspace_size, void *y, const void *x, void *stream);

INFINI_API_END

#endif
