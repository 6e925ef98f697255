#include "cpu/machine/thread_count.h"

#include "core/error.h"

#include <infiniop/limits.h>

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace infiniop::cpu {
namespace {

int allowed_cpus() {
    cpu_set_t sets[8]; // 8,192 processors, the most that Linux can be built for
    if (sched_getaffinity(0, sizeof sets, sets) != 0) return 1;
    return CPU_COUNT_S(sizeof sets, sets);
}

// The whole processors that one cgroup's quota pays for. Rounding up would get us throttled.
int64_t quota_of(const std::string &folder) {
    int64_t quota = 0, period = 0; // "max" does not parse, and v1 writes -1
    if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
        std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
        std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? std::max<int64_t>(quota / period, 1) : INFINIOP_MAX_THREADS;
}

// The tightest quota from this process's cgroup up to the root, under cgroup v2 or v1.
int cgroup_cpus() {
    int64_t cpus = INFINIOP_MAX_THREADS;
    std::ifstream groups("/proc/self/cgroup");
    for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                            std::getline(groups, controllers, ':') &&
                                            std::getline(groups, path);) {
        if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == controllers.npos)
            continue;
        const std::string mount = controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
        for (size_t end = path.size(); end != path.npos; end = path.rfind('/')) {
            path.resize(end);
            cpus = std::min(cpus, quota_of(mount + path));
        }
    }
    return int(cpus);
}

} // namespace

int checked_thread_count(const char *source, int count) {
    require(count >= 1 && count <= INFINIOP_MAX_THREADS, kBadParam, "{} is {}, expected 1 to {}",
            source, count, INFINIOP_MAX_THREADS);
    return count;
}

int default_thread_count() {
    const char *text = std::getenv("INFINIOP_NUM_THREADS");
    if (!text || !*text) return std::min(allowed_cpus(), cgroup_cpus());
    int count = 0;
    const auto [end, error] = std::from_chars(text, text + std::strlen(text), count);
    require(error == std::errc() && !*end, kBadParam,
            "INFINIOP_NUM_THREADS is \"{}\", expected a whole number from 1 to {}", text,
            INFINIOP_MAX_THREADS);
    return checked_thread_count("INFINIOP_NUM_THREADS", count);
}

} // namespace infiniop::cpu
