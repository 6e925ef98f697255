#include "cpu/machine/thread_count.h"

#include "core/error.h"
#include "cpu/machine/affinity.h"

#include <infiniop/limits.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <string>

namespace infiniop::cpu {
namespace {

// The cores that pay. A sibling thread shares its core's vector units, which a kernel fills, so a
// core counts once. Tasks are dealt out as threads come free, so an efficiency core helps, unless
// it is so slow that the others wait for its last task. Linux rates cores where they differ.
int useful_cores() {
    const Processors allowed = Processors::of_process();
    std::map<int, int> capacities; // by each core's first processor
    int fastest = 0;
    for (int cpu = 0; cpu < Processors::kMost; ++cpu) {
        if (!allowed.has(cpu)) continue;
        const std::string folder = "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
        int core = cpu, capacity = 1024;
        std::ifstream(folder + "/topology/thread_siblings_list") >> core;
        if (capacities.count(core)) continue;
        std::ifstream(folder + "/cpu_capacity") >> capacity;
        capacities[core] = capacity;
        fastest = std::max(fastest, capacity);
    }
    return int(std::count_if(capacities.begin(), capacities.end(),
                             [=](const auto &core) { return 2 * core.second >= fastest; }));
}

// The outermost level of OMP_NUM_THREADS, which may be a list, or 0. It is OpenMP's variable, so as
// in OpenMP's runtimes a value that is no count does not stop the program.
int openmp_threads() {
    const char *text = std::getenv("OMP_NUM_THREADS");
    return text ? int(std::clamp<long>(std::strtol(text, nullptr, 10), 0, INFINIOP_MAX_THREADS))
                : 0;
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
    if (!text || !*text) {
        if (const int count = openmp_threads()) return count;
        return std::min(useful_cores(), cgroup_cpus());
    }
    int count = 0;
    const auto [end, error] = std::from_chars(text, text + std::strlen(text), count);
    require(error == std::errc() && !*end, kBadParam,
            "INFINIOP_NUM_THREADS is \"{}\", expected a whole number from 1 to {}", text,
            INFINIOP_MAX_THREADS);
    return checked_thread_count("INFINIOP_NUM_THREADS", count);
}

} // namespace infiniop::cpu
