// What the simulated cards have in common.
#pragma once

#include <cards.h>

#include <cstddef>

namespace infiniop::sim {

// Two, so that code which confuses them fails.
constexpr int kDevices = 2;
constexpr int kCoresPerCluster = 4;

// Of NRAM and of SRAM, the vendor's own kernels leave this much to the compiler.
constexpr size_t kCompilerBytes = 128 << 10;
constexpr size_t kGdramBytes = size_t(4) << 30;
constexpr size_t kAlignment = 64;

// Fills memory whose contents are undefined. It reads as a NaN, which vector instructions trap.
constexpr int kPoison = 0xff;

} // namespace infiniop::sim
