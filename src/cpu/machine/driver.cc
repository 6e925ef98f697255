// infinirt on the CPU. Work is done at once, so streams are NULL and events are time stamps.
#include "runtime/driver.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace infiniop {
namespace {

// The value on the first line of the form "key: value", or "".
std::string read_field(const char *path, std::string_view key) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        if (line.compare(0, key.size(), key) != 0) continue;
        const size_t value = line.find_first_not_of(" \t:", key.size());
        return value == line.npos ? "" : line.substr(value);
    }
    return "";
}

class CpuDriver final : public Driver {
    using Clock = std::chrono::steady_clock;
    static Clock::time_point &time_of(void *event) {
        return *static_cast<Clock::time_point *>(event);
    }

public:
    int device_count() const override { return 1; }

    const char *device_name(int) const override {
        static const Message name = [] {
            const std::string model = read_field("/proc/cpuinfo", "model name");
            Message text;
            text.append(model.empty() ? "CPU" : model);
            return text;
        }();
        return name.c_str();
    }

    MemoryInfo memory_info(int) const override {
        // Unlike the count of free pages, MemAvailable includes caches that can be dropped.
        const size_t page = sysconf(_SC_PAGESIZE);
        const std::string kibibytes = read_field("/proc/meminfo", "MemAvailable");
        return {kibibytes.empty() ? sysconf(_SC_AVPHYS_PAGES) * page : std::stoul(kibibytes) * 1024,
                sysconf(_SC_PHYS_PAGES) * page};
    }

    void select(int) const override {}
    void synchronize() const override {}

    infinirtStream_t create_stream() const override { return nullptr; }
    void destroy_stream(infinirtStream_t) const override {}
    void synchronize_stream(infinirtStream_t) const override {}
    void wait_event(infinirtStream_t, void *) const override {}

    void *create_event() const override { return new Clock::time_point; }
    void destroy_event(void *event) const override { delete &time_of(event); }
    void record_event(void *event, infinirtStream_t) const override {
        time_of(event) = Clock::now();
    }
    bool event_done(void *) const override { return true; }
    void synchronize_event(void *) const override {}
    float milliseconds_between(void *start, void *end) const override {
        return std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
    }

    void *allocate(size_t size) const override {
        void *block = nullptr;
        require(posix_memalign(&block, 64, size) == 0, INFINI_STATUS_INTERNAL_ERROR,
                "size is {}, more memory than is available", size);
        return block;
    }
    void *allocate_host(size_t size) const override { return allocate(size); }
    void free(void *block) const override { std::free(block); }
    void free_host(void *block) const override { std::free(block); }
    void copy(void *dst, const void *src, size_t size, infinirtMemcpyKind_t, Sync) const override {
        std::memcpy(dst, src, size);
    }
    void fill(void *dst, int byte, size_t size, Sync) const override {
        std::memset(dst, byte, size);
    }
};

} // namespace

const Driver &cpu_driver() {
    static constexpr CpuDriver driver{};
    return driver;
}

} // namespace infiniop
