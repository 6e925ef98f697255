// How many threads a handle uses.
#pragma once

namespace infiniop::cpu {

struct Threads {
    int count;
    bool required = false; // whether failing to start them all refuses a descriptor
};

// INFINIOP_NUM_THREADS, OMP_NUM_THREADS, or else the cores that the affinity and the quota allow.
int default_thread_count();
int checked_thread_count(const char *source, int count);

} // namespace infiniop::cpu
