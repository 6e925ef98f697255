// infinirt on CNRT. Streams are its queues, and events its notifiers.
#include "runtime/driver.h"

#include "bang/cnrt_calls.h"

#include <cstring>
#include <mutex>
#include <set>
#include <string>

namespace infiniop {
namespace {

// cnrtErrorBusy, which some releases give for unfinished work. Later ones may drop the name.
constexpr int kBusy = 632014;

cnrtQueue_t queue(infinirtStream_t stream) { return static_cast<cnrtQueue_t>(stream); }
cnrtNotifier_t notifier(void *event) { return static_cast<cnrtNotifier_t>(event); }

// A copy that lasts as long as the process.
const char *intern(const char *text) {
    static std::mutex mutex;
    static auto &texts = *new std::set<std::string>;
    const std::lock_guard lock(mutex);
    return texts.insert(text).first->c_str();
}

class BangDriver final : public Driver {
public:
    // A machine whose MLU driver is missing or broken has no devices, and why_absent tells why.
    int device_count() const override {
        unsigned count = 0;
        return cnrtGetDeviceCount(&count) == cnrtSuccess ? int(count) : 0;
    }

    const char *why_absent() const override {
        unsigned count;
        const cnrtRet_t code = cnrtGetDeviceCount(&count);
        return code == cnrtSuccess ? Driver::why_absent() : cnrtGetErrorStr(code);
    }

    const char *device_name(int id) const override {
        cnrtDeviceProp_t properties;
        INFINIOP_CNRT(cnrtGetDeviceProperties, &properties, id);
        return intern(properties.name);
    }

    MemoryInfo memory_info(int id) const override {
        const bang::DeviceScope scope(id);
        MemoryInfo info;
        INFINIOP_CNRT(cnrtMemGetInfo, &info.free_bytes, &info.total_bytes);
        return info;
    }

    void select(int id) const override { INFINIOP_CNRT(cnrtSetDevice, id); }
    void synchronize() const override { bang::check_cnrt("cnrtSyncDevice", cnrtSyncDevice()); }

    infinirtStream_t create_stream() const override {
        cnrtQueue_t created;
        INFINIOP_CNRT(cnrtQueueCreate, &created);
        return created;
    }
    void destroy_stream(infinirtStream_t stream) const override {
        INFINIOP_CNRT(cnrtQueueDestroy, queue(stream));
    }
    void synchronize_stream(infinirtStream_t stream) const override {
        INFINIOP_CNRT(cnrtQueueSync, queue(stream));
    }
    void wait_event(infinirtStream_t stream, void *event) const override {
        INFINIOP_CNRT(cnrtQueueWaitNotifier, notifier(event), queue(stream), 0);
    }

    void *create_event() const override {
        cnrtNotifier_t created;
        INFINIOP_CNRT(cnrtNotifierCreate, &created);
        return created;
    }
    void destroy_event(void *event) const override {
        INFINIOP_CNRT(cnrtNotifierDestroy, notifier(event));
    }
    void record_event(void *event, infinirtStream_t stream) const override {
        INFINIOP_CNRT(cnrtPlaceNotifier, notifier(event), queue(stream));
    }
    bool event_done(void *event) const override {
        const cnrtRet_t code = cnrtQueryNotifier(notifier(event));
        const bool pending = code == cnrtErrorNotReady || int(code) == kBusy;
        if (!pending) bang::check_cnrt("cnrtQueryNotifier", code);
        return code == cnrtSuccess;
    }
    void synchronize_event(void *event) const override {
        INFINIOP_CNRT(cnrtWaitNotifier, notifier(event));
    }
    float milliseconds_between(void *start, void *end) const override {
        // cnrtNotifierDuration would count the time of kernels alone, and in one queue only.
        float milliseconds;
        INFINIOP_CNRT(cnrtNotifierElapsedTime, notifier(start), notifier(end), &milliseconds);
        return milliseconds;
    }

    void *allocate(size_t size) const override {
        void *block;
        INFINIOP_CNRT(cnrtMalloc, &block, size);
        return block;
    }
    void *allocate_host(size_t size) const override {
        void *block;
        INFINIOP_CNRT(cnrtHostMalloc, &block, size);
        return block;
    }
    void free(void *block) const override { INFINIOP_CNRT(cnrtFree, block); }
    void free_host(void *block) const override { INFINIOP_CNRT(cnrtFreeHost, block); }

    void copy(void *dst, const void *src, size_t size, infinirtMemcpyKind_t kind,
              Sync sync) const override {
        if (kind == INFINIRT_MEMCPY_H2H) {
            // Nothing confirms that a queue takes copies which do not involve its device.
            if (!sync.blocking) synchronize_stream(sync.stream);
            std::memcpy(dst, src, size);
            return;
        }
        cnrtMemTransDir_t direction = cnrtMemcpyDevToDev;
        if (kind == INFINIRT_MEMCPY_H2D) direction = cnrtMemcpyHostToDev;
        if (kind == INFINIRT_MEMCPY_D2H) direction = cnrtMemcpyDevToHost;
        void *from = const_cast<void *>(src);
        if (sync.blocking) return INFINIOP_CNRT(cnrtMemcpy, dst, from, size, direction);
        bang::copy_in_queue(dst, from, size, queue(sync.stream), direction);
    }

    void fill(void *dst, int byte, size_t size, Sync sync) const override {
        if (sync.blocking) return INFINIOP_CNRT(cnrtMemset, dst, byte, size);
        INFINIOP_CNRT(cnrtMemsetAsync, dst, byte, size, queue(sync.stream));
    }
};

} // namespace

const Driver &bang_driver() {
    static constexpr BangDriver driver{};
    return driver;
}

} // namespace infiniop
