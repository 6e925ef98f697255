// The simulated card: the on-chip sizes of an MLU590 (mtp_592), and a modest rest.
#pragma once

#include <cstddef>

namespace infiniop::sim {

// Two devices and several clusters, so that code which confuses them fails.
constexpr int kDevices = 2, kClusters = 4;
constexpr int kCoresPerCluster = 4;

constexpr size_t kNramBytes = 512 << 10, kSramBytes = 2048 << 10;
// Of each of the two, the vendor's own kernels leave this much to the compiler.
constexpr size_t kCompilerBytes = 128 << 10;
constexpr size_t kGdramBytes = size_t(4) << 30;
constexpr size_t kAlignment = 64;

// Fills memory whose contents are undefined. It reads as a NaN, which vector instructions trap.
constexpr int kPoison = 0xff;

} // namespace infiniop::sim
