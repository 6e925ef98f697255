// Keeps subnormal logits and -0 from the float instructions, which may take the first for 0 and may
// tell the second from it. Integer instructions make one of two views of each tile that is loaded.
#pragma once

#include "bang/kernels/task.h"

namespace infiniop::bang {

__mlu_func__ int32_t *as_bits(float *values) { return reinterpret_cast<int32_t *>(values); }

// The usual view, in which -0 and the subnormals are 0. Overwrites task.mask.
__mlu_func__ void flush(Task &task, float *logits, int size) {
    int32_t *bits = as_bits(logits), *normal = as_bits(task.mask);
    __bang_band_scalar(normal, bits, kMagnitudeBits, size);
    __bang_ge_scalar(normal, normal, kLeastNormalBits, size);
    __bang_mul(bits, bits, normal, size);
}

// The view that tells subnormals apart: each logit times kMagnification, exactly unless it
// overflows. Overwrites task.mask and task.packed.
__mlu_func__ void magnify(Task &task, float *logits, int size) {
    int32_t *bits = as_bits(logits), *small = as_bits(task.packed), *sign = as_bits(task.mask);
    __bang_band_scalar(small, bits, kMagnitudeBits, size);
    __bang_lt_scalar(small, small, kLeastNormalBits, size);
    __bang_mul(small, small, bits, size);
    __bang_band_scalar(sign, small, int32_t(INT32_MIN), size);
    // Giving a subnormal an exponent scales it and adds a leading 1, which is then taken off again.
    constexpr int32_t kExponent = (1 + kMagnificationBits) << kFractionWidth;
    __bang_add_scalar(small, small, kExponent, size);
    __bang_add_scalar(sign, sign, kExponent, size);
    __bang_sub(task.packed, task.packed, task.mask, size);

    flush(task, logits, size);
    __bang_mul_scalar(logits, logits, kMagnification, size);
    __bang_add(logits, logits, task.packed, size);
}

} // namespace infiniop::bang
