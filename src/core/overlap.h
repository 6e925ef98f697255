// Whether strided tensors share memory. Views that interleave without sharing a byte do not.
// The question is NP-hard in general: a layout too tangled for a bounded search counts as sharing.
#pragma once

#include "core/tensor.h"

namespace infiniop {

inline bool ranges_meet(const void *a, ByteRange a_bytes, const void *b, ByteRange b_bytes) {
    const auto a_at = __int128_t(uintptr_t(a)), b_at = __int128_t(uintptr_t(b));
    return std::max(a_at + a_bytes.begin, b_at + b_bytes.begin) <
           std::min(a_at + a_bytes.end, b_at + b_bytes.end);
}

bool overlaps_itself(const Tensor &tensor);
bool overlap(const Tensor &a, const void *a_data, const Tensor &b, const void *b_data);

} // namespace infiniop
