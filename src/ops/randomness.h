// Uniform numbers that depend on a seed and a step alone, whatever the batch or the thread.
#pragma once

#include <infiniop/ops/sample_params.h>

namespace infiniop {

// The third word of the counter. A draft drawn with some seed can be verified with the same one.
enum class Purpose : uint32_t { kSample, kAccept, kResample, kXtc };

// `seed` itself for a seeded source, or else a fresh one.
uint64_t seed_from(int32_t random_source, uint64_t seed);

// A number in [0, 1): the top 24 bits of the first word of Philox4x32-10.
float uniform_at(uint64_t seed, uint64_t step, Purpose purpose);

} // namespace infiniop
