// What the samplers' kernels on every device agree on. Plain data: device code includes this.
#pragma once

#include <stdint.h>

namespace infiniop {

// Why a row has no token. Kernels return it in a token's place.
enum RowFault : int32_t { kRowHasNan = -1, kRowHasNoCandidate = -2, kRowOutOfMemory = -3 };

// Up to this length, all rows have the same unit of mass.
constexpr int kMostCoarseVocabulary = 1 << 21;
// Top-h and Mirostat 1 look at this many of the best tokens.
constexpr int kLeadingTokens = 100;

} // namespace infiniop
