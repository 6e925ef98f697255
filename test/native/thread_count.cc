// The default thread count on other machines. This program stands in for the two calls through
// which the library learns of the machine, and shows it 64 processors and made-up files.
#include "check.h"

#include <infiniop.h>

#include <sched.h>

#include <map>
#include <string>

using Files = std::map<std::string, std::string>;
static Files files;

extern "C" __export int sched_getaffinity(pid_t, size_t size, cpu_set_t *set) noexcept {
    CPU_ZERO_S(size, set);
    for (int cpu = 0; cpu < 64; ++cpu)
        CPU_SET_S(cpu, size, set);
    return 0;
}

// std::ifstream opens files with one of these two, depending on how libstdc++ was built.
extern "C" __export FILE *fopen64(const char *path, const char *) {
    const auto found = files.find(path);
    if (found == files.end()) return nullptr;
    FILE *file = tmpfile();
    fputs(found->second.c_str(), file);
    rewind(file);
    return file;
}
extern "C" __export FILE *fopen(const char *path, const char *mode) { return fopen64(path, mode); }

static int default_threads() {
    infiniopHandle_t handle;
    int count;
    OK(infiniopCreateHandle(&handle));
    OK(infiniopGetThreadCount(handle, &count));
    OK(infiniopDestroyHandle(handle));
    return count;
}

// The paths of `quotas` start at /sys/fs/cgroup.
static int default_threads(const char *membership, const Files &quotas) {
    files = {{"/proc/self/cgroup", membership}};
    for (const auto &[path, text] : quotas)
        files["/sys/fs/cgroup" + path] = text + "\n";
    return default_threads();
}

// `name` is a file of each processor, and text(cpu) what it holds.
template <class Text>
static int threads_with(const char *name, Text text) {
    files.clear();
    for (int cpu = 0; cpu < 64; ++cpu)
        files["/sys/devices/system/cpu/cpu" + std::to_string(cpu) + name] = text(cpu) + "\n";
    return default_threads();
}

int main() {
    using std::to_string;
    unsetenv("INFINIOP_NUM_THREADS");
    unsetenv("OMP_NUM_THREADS");
    const char *siblings = "/topology/thread_siblings_list";
    CHECK(threads_with(siblings, [](int cpu) { return to_string(cpu); }) == 64);
    CHECK(threads_with(siblings, [](int cpu) {
              return to_string(cpu % 32) + "," + to_string(cpu % 32 + 32);
          }) == 32);
    // Eight cores with two threads each, then efficiency cores with one.
    CHECK(threads_with(siblings, [](int cpu) {
              return cpu < 16 ? to_string(cpu & ~1) + "-" + to_string(cpu | 1) : to_string(cpu);
          }) == 56);
    CHECK(threads_with("/cpu_capacity", [](int cpu) { return to_string(cpu < 8 ? 1024 : 620); }) ==
          64);
    CHECK(threads_with("/cpu_capacity", [](int cpu) { return to_string(cpu < 56 ? 400 : 1024); }) ==
          8);
    CHECK(threads_with("/cpu_capacity", [](int) { return to_string(400); }) == 64);

    CHECK(default_threads("", {}) == 64);

    CHECK(default_threads("0::/\n", {{"/cpu.max", "max 100000"}}) == 64);
    CHECK(default_threads("0::/\n", {{"/cpu.max", "9900000 100000"}}) == 64);
    CHECK(default_threads("0::/\n", {{"/cpu.max", "350000 100000"}}) == 3);
    CHECK(default_threads("0::/\n", {{"/cpu.max", "1000 100000"}}) == 1);
    CHECK(default_threads("0::/a/b\n", {{"/a/cpu.max", "5 1"}, {"/a/b/cpu.max", "9 1"}}) == 5);
    CHECK(default_threads("0::/a/b\n", {{"/a/cpu.max", "9 1"}, {"/a/b/cpu.max", "6 1"}}) == 6);

    const char *version_1 = "5:cpuset:/other\n4:cpu,cpuacct:/a\n";
    Files quotas = {{"/cpu/a/cpu.cfs_quota_us", "-1"},
                    {"/cpu/a/cpu.cfs_period_us", "100000"},
                    {"/cpu/other/cpu.cfs_quota_us", "100000"},
                    {"/cpu/other/cpu.cfs_period_us", "100000"}};
    CHECK(default_threads(version_1, quotas) == 64);
    quotas["/cpu/a/cpu.cfs_quota_us"] = "700000";
    CHECK(default_threads(version_1, quotas) == 7);
}
