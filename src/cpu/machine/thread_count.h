// How many threads a handle uses, and whose they are.
#pragma once

#include <infiniop/handle.h>

namespace infiniop::cpu {

// A host's threads, which stand in for the library's pool unless `parallel_for` is null.
struct HostPool {
    infiniopParallelFor_t parallel_for = nullptr;
    void *context = nullptr;
};

struct Threads {
    int count;
    bool required = false; // whether failing to start them all refuses a descriptor
    HostPool host = {};
};

// INFINIOP_NUM_THREADS, OMP_NUM_THREADS, or else the cores that the affinity and the quota allow.
int default_thread_count();
int checked_thread_count(const char *source, int count);

} // namespace infiniop::cpu
