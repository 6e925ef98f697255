// infinirt's entry points: the checks, and the choice of driver.
#include "runtime/capture.h"
#include "runtime/driver.h"

#include <algorithm>
#include <memory>

using namespace infiniop;

namespace {

struct Selection {
    infiniDevice_t device = INFINI_DEVICE_CPU;
    int id = 0;
};
thread_local Selection current;

// NULL for a type of device without a backend.
const Driver *find_driver(infiniDevice_t device) {
    require(unsigned(device) < INFINI_DEVICE_TYPE_COUNT, INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED,
            "device is {}, which names no type of device", device);
    if (device == INFINI_DEVICE_BANG) return &bang_driver();
    return device == INFINI_DEVICE_CPU ? &cpu_driver() : nullptr;
}

int count_of(infiniDevice_t device) {
    const Driver *driver = find_driver(device);
    return driver ? driver->device_count() : 0;
}

const Driver &driver_of(infiniDevice_t device, int id) {
    const Driver *driver = find_driver(device);
    require(driver, INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED,
            "device is {}, for which this library has no backend", device);
    const int count = driver->device_count();
    require(count > 0, INFINI_STATUS_DEVICE_NOT_FOUND,
            "device is {}, but there is none, because {}", device, driver->why_absent());
    require(id >= 0 && id < count, INFINI_STATUS_DEVICE_NOT_FOUND,
            "device_id is {}, expected 0 to {} for {}", id, count - 1, device);
    return *driver;
}

const Driver &driver() { return *find_driver(current.device); }

struct Event {
    const Driver &driver;
    void *native;
    bool timed;
    bool recorded;
};

Event &as_event(infinirtEvent_t event, const char *name = "event") {
    return *static_cast<Event *>(non_null(event, name));
}

// Checks a call that pairs an event with a stream of the current device.
Event &local_event(infinirtEvent_t event) {
    require(&as_event(event).driver == &driver(), kBadParam,
            "event belongs to another type of device than the current one, {}", current.device);
    return as_event(event);
}

infiniStatus_t allocate(const char *call, void **ptr, size_t size,
                        void *(Driver::*method)(size_t) const) {
    return guard(call, [&] {
        non_null(ptr, "ptr");
        *ptr = size ? (driver().*method)(size) : nullptr;
    });
}

bool capturing() { return current.device == INFINI_DEVICE_CPU && infinirtIsCapturing(); }

// Checks a call that waits for the stream's work, or marks a place in it.
const Driver &running_driver() {
    require(!capturing(), kBadParam, "this thread is capturing a graph, expected EndCapture first");
    return driver();
}

// Runs work(driver) now, or adds it to the graph that is being captured.
template <class Work>
void submit(const char *call, Sync sync, Work work) {
    if (sync.blocking || !capturing()) return work(running_driver());
    capture(call, [work] { work(cpu_driver()); });
}

infiniStatus_t copy(const char *call, void *dst, const void *src, size_t size,
                    infinirtMemcpyKind_t kind, Sync sync) {
    return guard(call, [&] {
        require(unsigned(kind) <= INFINIRT_MEMCPY_D2D, kBadParam,
                "kind is {}, expected H2H, H2D, D2H or D2D", int(kind));
        if (size == 0) return;
        const auto to = uintptr_t(non_null(dst, "dst")), from = uintptr_t(non_null(src, "src"));
        const bool one_space = current.device == INFINI_DEVICE_CPU || kind == INFINIRT_MEMCPY_H2H ||
                               kind == INFINIRT_MEMCPY_D2D;
        if (one_space && to == from) return;
        require(!one_space || std::max(to, from) - std::min(to, from) >= size, kBadParam,
                "dst at {} overlaps src at {}, with size {}", dst, src, size);
        submit(call, sync, [=](const Driver &on) { on.copy(dst, src, size, kind, sync); });
    });
}

infiniStatus_t fill(const char *call, void *ptr, int value, size_t size, Sync sync) {
    return guard(call, [&] {
        if (size == 0) return;
        non_null(ptr, "ptr");
        submit(call, sync, [=](const Driver &on) { on.fill(ptr, value, size, sync); });
    });
}

} // namespace

infiniStatus_t infinirtInit(void) { return INFINI_STATUS_SUCCESS; }

infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int *count) {
    return guard(__func__, [&] { *non_null(count, "count") = count_of(device); });
}

infiniStatus_t infinirtGetAllDeviceCount(int *counts) {
    return guard(__func__, [&] {
        for (int device = 0; device < INFINI_DEVICE_TYPE_COUNT; ++device)
            non_null(counts, "counts")[device] = count_of(infiniDevice_t(device));
    });
}

infiniStatus_t infinirtGetDeviceName(infiniDevice_t device, int device_id, const char **name) {
    return guard("device look-up", [&] {
        *non_null(name, "name") = driver_of(device, device_id).device_name(device_id);
    });
}

infiniStatus_t infinirtGetMemInfo(infiniDevice_t device, int device_id, size_t *free_bytes,
                                  size_t *total_bytes) {
    return guard(__func__, [&] {
        non_null(free_bytes, "free_bytes");
        non_null(total_bytes, "total_bytes");
        const MemoryInfo info = driver_of(device, device_id).memory_info(device_id);
        *free_bytes = info.free_bytes;
        *total_bytes = info.total_bytes;
    });
}

infiniStatus_t infinirtSetDevice(infiniDevice_t device, int device_id) {
    return guard(__func__, [&] {
        driver_of(device, device_id).select(device_id);
        current = {device, device_id};
    });
}

infiniStatus_t infinirtGetDevice(infiniDevice_t *device, int *device_id) {
    return guard(__func__, [&] {
        require(device || device_id, INFINI_STATUS_NULL_POINTER,
                "device and device_id are both NULL");
        if (device) *device = current.device;
        if (device_id) *device_id = current.id;
    });
}

infiniStatus_t infinirtDeviceSynchronize(void) {
    return guard(__func__, [] { running_driver().synchronize(); });
}

infiniStatus_t infinirtStreamCreate(infinirtStream_t *stream) {
    return guard(__func__, [&] {
        non_null(stream, "stream");
        *stream = driver().create_stream();
    });
}

infiniStatus_t infinirtStreamDestroy(infinirtStream_t stream) {
    return guard(__func__, [&] {
        if (stream) driver().destroy_stream(stream);
    });
}

infiniStatus_t infinirtStreamSynchronize(infinirtStream_t stream) {
    return guard(__func__, [&] { running_driver().synchronize_stream(stream); });
}

infiniStatus_t infinirtStreamWaitEvent(infinirtStream_t stream, infinirtEvent_t event) {
    return guard(__func__, [&] {
        if (local_event(event).recorded) driver().wait_event(stream, as_event(event).native);
    });
}

infiniStatus_t infinirtEventCreate(infinirtEvent_t *event) {
    return infinirtEventCreateWithFlags(event, INFINIRT_EVENT_DEFAULT);
}

infiniStatus_t infinirtEventCreateWithFlags(infinirtEvent_t *event, uint32_t flags) {
    return guard("infinirtEventCreate", [&] {
        non_null(event, "event");
        require(flags <= (INFINIRT_EVENT_DISABLE_TIMING | INFINIRT_EVENT_BLOCKING_SYNC), kBadParam,
                "flags is {}, expected a combination of infinirtEventFlags_t", flags);
        const bool timed = !(flags & INFINIRT_EVENT_DISABLE_TIMING);
        *event = new Event{driver(), driver().create_event(), timed, false};
    });
}

infiniStatus_t infinirtEventRecord(infinirtEvent_t event, infinirtStream_t stream) {
    return guard(__func__, [&] {
        running_driver().record_event(local_event(event).native, stream);
        as_event(event).recorded = true;
    });
}

infiniStatus_t infinirtEventQuery(infinirtEvent_t event, infinirtEventStatus_t *status) {
    return guard(__func__, [&] {
        const Event &queried = as_event(event);
        const bool done = !queried.recorded || queried.driver.event_done(queried.native);
        *non_null(status, "status") = done ? INFINIRT_EVENT_COMPLETE : INFINIRT_EVENT_NOT_READY;
    });
}

infiniStatus_t infinirtEventSynchronize(infinirtEvent_t event) {
    return guard(__func__, [&] {
        const Event &awaited = as_event(event);
        if (awaited.recorded) awaited.driver.synchronize_event(awaited.native);
    });
}

infiniStatus_t infinirtEventDestroy(infinirtEvent_t event) {
    return guard(__func__, [&] {
        const std::unique_ptr<Event> owned(static_cast<Event *>(event));
        if (owned) owned->driver.destroy_event(owned->native);
    });
}

infiniStatus_t infinirtEventElapsedTime(float *milliseconds, infinirtEvent_t start,
                                        infinirtEvent_t end) {
    return guard(__func__, [&] {
        non_null(milliseconds, "milliseconds");
        for (const auto &[name, event] : {std::pair{"start", start}, std::pair{"end", end}}) {
            require(as_event(event, name).timed, kBadParam, "{} was created without timing", name);
            require(as_event(event).recorded, kBadParam, "{} has not been recorded", name);
        }
        const Event &first = as_event(start), &last = as_event(end);
        require(&first.driver == &last.driver, kBadParam,
                "start and end belong to different types of device");
        *milliseconds = first.driver.milliseconds_between(first.native, last.native);
    });
}

infiniStatus_t infinirtMalloc(void **ptr, size_t size) {
    return allocate(__func__, ptr, size, &Driver::allocate);
}

infiniStatus_t infinirtMallocHost(void **ptr, size_t size) {
    return allocate(__func__, ptr, size, &Driver::allocate_host);
}

infiniStatus_t infinirtMallocAsync(void **ptr, size_t size, infinirtStream_t) {
    return allocate(__func__, ptr, size, &Driver::allocate);
}

infiniStatus_t infinirtFree(void *ptr) {
    return guard(__func__, [&] {
        if (ptr) driver().free(ptr);
    });
}

infiniStatus_t infinirtFreeHost(void *ptr) {
    return guard(__func__, [&] {
        if (ptr) driver().free_host(ptr);
    });
}

infiniStatus_t infinirtFreeAsync(void *ptr, infinirtStream_t stream) {
    return guard(__func__, [&] {
        if (!ptr) return;
        running_driver().synchronize_stream(stream);
        driver().free(ptr);
    });
}

infiniStatus_t infinirtMemcpy(void *dst, const void *src, size_t size, infinirtMemcpyKind_t kind) {
    return copy(__func__, dst, src, size, kind, {true, nullptr});
}

infiniStatus_t infinirtMemcpyAsync(void *dst, const void *src, size_t size,
                                   infinirtMemcpyKind_t kind, infinirtStream_t stream) {
    return copy(__func__, dst, src, size, kind, {false, stream});
}

infiniStatus_t infinirtMemset(void *ptr, int value, size_t size) {
    return fill(__func__, ptr, value, size, {true, nullptr});
}

infiniStatus_t infinirtMemsetAsync(void *ptr, int value, size_t size, infinirtStream_t stream) {
    return fill(__func__, ptr, value, size, {false, stream});
}
