// Finds two tasks that touch the same bytes, one of them writing, with no barrier between.
// The verdict does not depend on which of them happened to run first.
#pragma once

#include "bang/sim/fault.h"

#include <simulator.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <tuple>

namespace infiniop::sim {

// Who touches memory, and after how many of its launch's barriers.
struct Moment {
    int64_t job;
    int core;
    bool on_memory_core;
    int64_t barriers;      // of any kind
    int64_t full_barriers; // those that the memory core takes part in
};

class RaceDetector {
public:
    // Jobs that meet in SRAM followed each other on one cluster, so its barriers order them. Those
    // that meet in GDRAM may have run side by side.
    explicit RaceDetector(Space space) : in_sram_(space == Space::kSram) {}

    void note(const void *address, size_t bytes, bool writes, const Moment &now) {
        const Access access = {uintptr_t(address), uintptr_t(address) + bytes,
                               in_sram_ ? 0 : now.job, now.core};
        check(writes_, "wrote", access, now);
        if (writes) check(reads_, "read", access, now);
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

    bool ordered(const Moment &a, const Moment &b) const {
        if (a.job != b.job && !in_sram_) return false;
        if (a.core == b.core) return true;
        if (a.on_memory_core || b.on_memory_core) return a.full_barriers != b.full_barriers;
        return a.barriers != b.barriers;
    }

    void check(const Log &log, const char *verb, const Access &access, const Moment &now) const {
        const uintptr_t start = std::get<0>(access), end = std::get<1>(access);
        for (auto entry = log.latest.lower_bound({start - log.longest, 0, 0, 0});
             entry != log.latest.end() && std::get<0>(entry->first) < end; ++entry) {
            const Moment &then = entry->second;
            if (std::get<1>(entry->first) <= start || ordered(then, now)) continue;
            fault(kTrap, "race in %s: core %d of job %lld %s these bytes, with no barrier between",
                  in_sram_ ? "SRAM" : "GDRAM", then.core, static_cast<long long>(then.job), verb);
        }
    }

    bool in_sram_;
    Log reads_, writes_;
};

} // namespace infiniop::sim
