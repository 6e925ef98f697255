// How many threads a handle uses.
#pragma once

namespace infiniop::cpu {

// INFINIOP_NUM_THREADS if it is set, or else what the CPU affinity and the cgroup quota allow.
int default_thread_count();
int checked_thread_count(const char *source, int count);

} // namespace infiniop::cpu
