#pragma once

#include "core/tensor.h"

namespace infiniop::cpu {

// Whether an output is so large that it is better written past the cache: by the time the operator
// ends, its start has been evicted anyway, and such stores do not read the old contents first.
bool outgrows_cache(const Tensor &out);

} // namespace infiniop::cpu
