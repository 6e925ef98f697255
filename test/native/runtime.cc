// Every call of infinirt on the CPU, and what each refuses.
#include "check.h"

#include <infinirt.h>

#include <string>
#include <thread>

namespace {

constexpr infiniDevice_t kCpu = INFINI_DEVICE_CPU, kAbsent = INFINI_DEVICE_NVIDIA;

void errors() {
    CHECK(std::string(infiniLastError()).empty());
    CHECK(std::string(infiniStatusName(INFINI_STATUS_BAD_PARAM)) == "INFINI_STATUS_BAD_PARAM");
    CHECK(std::string(infiniStatusName(infiniStatus_t(9))) == "unknown status");

    infiniSetLastError("mine");
    OK(infinirtDeviceSynchronize());
    std::thread([] {
        CHECK(std::string(infiniLastError()).empty());
        REFUSED(infinirtSetDevice(kCpu, 1), DEVICE_NOT_FOUND, "device_id is 1");
    }).join();
    CHECK(std::string(infiniLastError()) == "mine");

    infiniSetLastError(infiniLastError() + 1);
    CHECK(std::string(infiniLastError()) == "ine");
    const std::string endless(100000, 'x');
    infiniSetLastError(endless.c_str());
    CHECK(*infiniLastError() && endless.find(infiniLastError()) == 0);
    infiniSetLastError(nullptr);
    CHECK(std::string(infiniLastError()).empty());
}

void devices() {
    int count = -1, counts[INFINI_DEVICE_TYPE_COUNT];
    OK(infinirtInit());
    OK(infinirtGetAllDeviceCount(counts));
    CHECK(counts[kCpu] == 1 && counts[kAbsent] == 0);
    for (int device = 0; device < INFINI_DEVICE_TYPE_COUNT; ++device) {
        OK(infinirtGetDeviceCount(infiniDevice_t(device), &count));
        CHECK(count == counts[device]);
    }
    REFUSED(infinirtGetDeviceCount(INFINI_DEVICE_TYPE_COUNT, &count), DEVICE_TYPE_NOT_SUPPORTED,
            "device is 11");
    REFUSED(infinirtGetDeviceCount(kCpu, nullptr), NULL_POINTER, "count");
    REFUSED(infinirtGetAllDeviceCount(nullptr), NULL_POINTER, "counts");

    const char *name = "";
    OK(infinirtGetDeviceName(kCpu, 0, &name));
    CHECK(*name);
    REFUSED(infinirtGetDeviceName(kCpu, 1, &name), DEVICE_NOT_FOUND, "device_id is 1");
    REFUSED(infinirtGetDeviceName(kCpu, 0, nullptr), NULL_POINTER, "name");

    size_t free_bytes = 0, total = 0;
    OK(infinirtGetMemInfo(kCpu, 0, &free_bytes, &total));
    CHECK(free_bytes > 0 && free_bytes <= total);
    REFUSED(infinirtGetMemInfo(kAbsent, 0, &free_bytes, &total), DEVICE_TYPE_NOT_SUPPORTED,
            "NVIDIA");
    REFUSED(infinirtGetMemInfo(kCpu, 0, nullptr, &total), NULL_POINTER, "free_bytes");
    REFUSED(infinirtGetMemInfo(kCpu, 0, &free_bytes, nullptr), NULL_POINTER, "total_bytes");

    infiniDevice_t device = kAbsent;
    int id = -1;
    OK(infinirtSetDevice(kCpu, 0));
    REFUSED(infinirtSetDevice(kAbsent, 0), DEVICE_TYPE_NOT_SUPPORTED, "NVIDIA");
    REFUSED(infinirtSetDevice(kCpu, -1), DEVICE_NOT_FOUND, "device_id is -1");
    OK(infinirtGetDevice(&device, nullptr));
    OK(infinirtGetDevice(nullptr, &id));
    CHECK(device == kCpu && id == 0);
    REFUSED(infinirtGetDevice(nullptr, nullptr), NULL_POINTER, "both NULL");
}

void allocation() {
    const auto malloc_async = [](void **p, size_t n) { return infinirtMallocAsync(p, n, nullptr); };
    const auto free_async = [](void *p) { return infinirtFreeAsync(p, nullptr); };
    for (auto allocate : {&infinirtMalloc, &infinirtMallocHost, +malloc_async}) {
        void *block;
        for (auto release : {&infinirtFree, &infinirtFreeHost, +free_async}) {
            OK(allocate(&block, 100));
            CHECK(block && uintptr_t(block) % 64 == 0);
            memset(block, 1, 100);
            OK(release(block));
            OK(allocate(&block, 0));
            CHECK(!block);
            OK(release(block));
        }
        REFUSED(allocate(&block, SIZE_MAX), INTERNAL_ERROR, "more memory than is available");
        REFUSED(allocate(nullptr, 1), NULL_POINTER, "ptr");
    }
}

void copies() {
    constexpr auto kH2H = INFINIRT_MEMCPY_H2H;
    for (auto kind : {kH2H, INFINIRT_MEMCPY_H2D, INFINIRT_MEMCPY_D2H, INFINIRT_MEMCPY_D2D}) {
        char text[] = "........";
        OK(infinirtMemcpy(text + 1, "abc", 2, kind));
        OK(infinirtMemcpyAsync(text + 3, text + 1, 2, kind, nullptr));
        OK(infinirtMemcpy(text, text, 8, kind));
        REFUSED(infinirtMemcpy(text + 1, text, 2, kind), BAD_PARAM, "overlaps");
        REFUSED(infinirtMemcpyAsync(text, text + 1, 2, kind, nullptr), BAD_PARAM, "overlaps");
        CHECK(std::string(text) == ".abab...");
    }
    char text[] = "......";
    OK(infinirtMemset(text + 1, 'x', 2));
    OK(infinirtMemsetAsync(text + 4, 0x100 + 'y', 1, nullptr));
    CHECK(std::string(text) == ".xx.y.");

    OK(infinirtMemcpy(nullptr, nullptr, 0, kH2H));
    OK(infinirtMemset(nullptr, 0, 0));
    REFUSED(infinirtMemcpy(nullptr, text, 1, kH2H), NULL_POINTER, "dst");
    REFUSED(infinirtMemcpy(text, nullptr, 1, kH2H), NULL_POINTER, "src");
    REFUSED(infinirtMemcpy(text, "a", 1, infinirtMemcpyKind_t(4)), BAD_PARAM, "kind is 4");
    REFUSED(infinirtMemset(nullptr, 0, 1), NULL_POINTER, "ptr");
}

void streams_and_events() {
    infinirtStream_t stream;
    infinirtEvent_t start, end, untimed;
    float forward, backward;
    OK(infinirtStreamCreate(&stream));
    OK(infinirtEventCreate(&start));
    OK(infinirtEventCreateWithFlags(&end, INFINIRT_EVENT_BLOCKING_SYNC));
    OK(infinirtEventCreateWithFlags(&untimed, INFINIRT_EVENT_DISABLE_TIMING));
    REFUSED(infinirtEventElapsedTime(&forward, start, end), BAD_PARAM,
            "start has not been recorded");
    OK(infinirtEventRecord(start, stream));
    REFUSED(infinirtEventElapsedTime(&forward, start, end), BAD_PARAM, "end has not been recorded");
    std::this_thread::sleep_for(std::chrono::milliseconds(2)); // at least, whatever the load
    OK(infinirtEventRecord(end, stream));
    OK(infinirtEventRecord(untimed, nullptr));
    OK(infinirtStreamWaitEvent(stream, end));
    OK(infinirtEventSynchronize(end));
    OK(infinirtStreamSynchronize(stream));

    infinirtEventStatus_t status = INFINIRT_EVENT_NOT_READY;
    OK(infinirtEventQuery(end, &status));
    CHECK(status == INFINIRT_EVENT_COMPLETE);
    OK(infinirtEventElapsedTime(&forward, start, end));
    OK(infinirtEventElapsedTime(&backward, end, start));
    CHECK(forward >= 2 && backward == -forward);

    REFUSED(infinirtEventElapsedTime(&forward, start, untimed), BAD_PARAM, "without timing");
    REFUSED(infinirtEventElapsedTime(nullptr, start, end), NULL_POINTER, "milliseconds");
    REFUSED(infinirtEventElapsedTime(&forward, nullptr, end), NULL_POINTER, "start");
    REFUSED(infinirtEventCreateWithFlags(&untimed, 4), BAD_PARAM, "flags is 4");
    REFUSED(infinirtEventCreate(nullptr), NULL_POINTER, "event");
    REFUSED(infinirtEventRecord(nullptr, stream), NULL_POINTER, "event");
    REFUSED(infinirtEventQuery(nullptr, &status), NULL_POINTER, "event");
    REFUSED(infinirtEventQuery(end, nullptr), NULL_POINTER, "status");
    REFUSED(infinirtEventSynchronize(nullptr), NULL_POINTER, "event");
    REFUSED(infinirtStreamWaitEvent(stream, nullptr), NULL_POINTER, "event");
    REFUSED(infinirtStreamCreate(nullptr), NULL_POINTER, "stream");

    for (infinirtEvent_t event : {start, end, untimed, infinirtEvent_t{}})
        OK(infinirtEventDestroy(event));
    OK(infinirtStreamDestroy(stream));
}

} // namespace

int main() {
    errors();
    devices();
    allocation();
    copies();
    streams_and_events();
}
