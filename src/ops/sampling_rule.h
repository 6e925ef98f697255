// What the samplers' kernels on every device agree on. Plain data: device code includes this.
#pragma once

#include <stdint.h>

namespace infiniop {

// Why a row has no token. Kernels return it in a token's place.
enum RowFault : int32_t { kRowHasNan = -1, kRowHasNoCandidate = -2, kRowOutOfMemory = -3 };

} // namespace infiniop
