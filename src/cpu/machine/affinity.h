// The processors that this process may run on.
#pragma once

#include <pthread.h>
#include <sched.h>

namespace infiniop::cpu {

class Processors {
public:
    // The most that Linux can be built for.
    static constexpr int kMost = 8192;

    // The calling thread's affinity. If OpenMP has pinned the thread, it is all of OpenMP's places,
    // which are what the process had before.
    static Processors of_process() noexcept;

    bool has(int cpu) const { return CPU_ISSET_S(cpu, sizeof sets_, sets_); }
    void apply_to(pthread_t thread) const;

private:
    static Processors of_thread();
    void add(int cpu) { CPU_SET_S(cpu, sizeof sets_, sets_); }

    cpu_set_t sets_[kMost / CPU_SETSIZE] = {};
};

} // namespace infiniop::cpu
