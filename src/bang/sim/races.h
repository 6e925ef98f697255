// Finds two tasks that touch the same bytes, one of them writing, with no barrier between.
// The verdict does not depend on which of them happened to run first.
#pragma once

#include "bang/sim/fault.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <tuple>

namespace infiniop::sim {

// Who touches memory, and after how many of its job's barriers.
struct Moment {
    int64_t job;
    int core;
    bool on_memory_core;
    int64_t barriers;      // of any kind
    int64_t full_barriers; // those that the memory core takes part in
};

class RaceDetector {
public:
    void note(const char *space, const void *address, size_t bytes, bool writes,
              const Moment &now) {
        const Access access = {uintptr_t(address), uintptr_t(address) + bytes, now.job, now.core};
        check(writes_, "wrote", space, access, now);
        if (writes) check(reads_, "read", space, access, now);
        Log &log = writes ? writes_ : reads_;
        log.latest[access] = now;
        log.longest = std::max(log.longest, bytes);
    }

private:
    using Access = std::tuple<uintptr_t, uintptr_t, int64_t, int>; // start, end, job, core
    struct Log {
        std::map<Access, Moment> latest;
        size_t longest = 0;
    };

    static bool ordered(const Moment &a, const Moment &b) {
        if (a.job != b.job) return false;
        if (a.core == b.core) return true;
        if (a.on_memory_core || b.on_memory_core) return a.full_barriers != b.full_barriers;
        return a.barriers != b.barriers;
    }

    static void check(const Log &log, const char *verb, const char *space, const Access &access,
                      const Moment &now) {
        const uintptr_t start = std::get<0>(access), end = std::get<1>(access);
        for (auto entry = log.latest.lower_bound({start - log.longest, 0, 0, 0});
             entry != log.latest.end() && std::get<0>(entry->first) < end; ++entry) {
            const Moment &then = entry->second;
            if (std::get<1>(entry->first) <= start || ordered(then, now)) continue;
            fault(kTrap, "race in %s: core %d of job %lld %s these bytes, with no barrier between",
                  space, then.core, static_cast<long long>(then.job), verb);
        }
    }

    Log reads_, writes_;
};

} // namespace infiniop::sim
