// CNRT's calls. One lock covers all of the simulator, kernels included.
#include "bang/sim/grid.h"
#include "bang/sim/hardware.h"
#include "bang/sim/queue.h"

#include <unistd.h>

#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

namespace infiniop::sim {
namespace {

using Clock = std::chrono::steady_clock;

// One placing of a notifier.
struct Mark {
    std::shared_ptr<Queue> queue;
    uint64_t position;
    Clock::time_point time;
    Clock::duration kernel_time; // its queue's
};

struct Device {
    explicit Device(int id) : gdram(id) {}

    Gdram gdram;
    std::map<cnrtQueue_t, std::shared_ptr<Queue>> queues; // the threads' null queues among them
};

struct Machine {
    const pid_t process = getpid();
    std::mutex mutex;
    Device devices[kDevices] = {Device(0), Device(1)};
    std::map<cnrtNotifier_t, std::shared_ptr<Mark>> notifiers;
    std::set<void *> host_blocks;
    uintptr_t handles = 0; // counts up, so that a stale queue or notifier is never valid again
};

// Never destroyed, so that it still works while the process exits.
Machine &machine() {
    static Machine &instance = *new Machine;
    return instance;
}

thread_local int current_device;
thread_local Fault latest_fault;
thread_local cnrtRet_t unread_error;
thread_local cnrtQueue_t own_null_queue; // what a null handle stands for, on each device

template <class Body>
cnrtRet_t call(Body body) noexcept {
    try {
        if (getpid() != machine().process)
            fault(cnrtErrorNoDevice, "CNRT does not survive a fork that follows its first call");
        const std::lock_guard lock(machine().mutex);
        body();
        return cnrtSuccess;
    } catch (const Fault &raised) {
        latest_fault = raised;
    } catch (const std::exception &) {
        latest_fault = {cnrtErrorNoMem, "the simulator is out of host memory"};
    }
    unread_error = latest_fault.code;
    return unread_error;
}

std::string_view variable(const char *name) {
    const char *text = std::getenv(name);
    return text ? text : "";
}

void require_device(int id) {
    if (variable("INFINIOP_BANG_SIMULATOR") != "1")
        fault(cnrtErrorNoDevice,
              "this build has only a simulator: set INFINIOP_BANG_SIMULATOR=1 to "
              "use that, or build with --cambricon-mlu=y for a card");
    if (id < 0 || id >= kDevices) fault(cnrtErrorDeviceInvalid, "there is no device %d", id);
}

uint64_t seed() {
    const std::string_view text = variable("INFINIOP_BANG_SIMULATOR_SEED");
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (!text.empty() && (error != std::errc() || end != text.end()))
        fault(kBadCall, "INFINIOP_BANG_SIMULATOR_SEED is \"%s\", expected a whole number from 0 up",
              text.data());
    return value;
}

const Card &card() {
    const std::string_view name = variable("INFINIOP_BANG_SIMULATOR_ARCH");
    if (name.empty()) return card_for(592);
    for (const Card &each : kCards)
        if (name == "mtp_" + std::to_string(each.architecture)) return each;
    fault(kBadCall, "INFINIOP_BANG_SIMULATOR_ARCH is \"%s\", expected mtp_372 or mtp_592",
          name.data());
}

// The code for unfinished work, on which CNRT's releases differ.
cnrtRet_t pending_code() { return seed() % 2 ? cnrtErrorBusy : cnrtErrorNotReady; }

template <class Handle>
Handle new_handle() {
    return reinterpret_cast<Handle>(++machine().handles);
}

Device &device() { return machine().devices[current_device]; }

const std::shared_ptr<Queue> &find_queue(cnrtQueue_t handle) {
    if (!handle) {
        if (!own_null_queue) own_null_queue = new_handle<cnrtQueue_t>();
        std::shared_ptr<Queue> &queue = device().queues[own_null_queue];
        if (!queue) queue = std::make_shared<Queue>();
        return queue;
    }
    const auto found = device().queues.find(handle);
    if (found == device().queues.end())
        fault(kBadCall, "%p is no queue of device %d", static_cast<void *>(handle), current_device);
    return found->second;
}

std::shared_ptr<Mark> &find_notifier(cnrtNotifier_t handle) {
    const auto found = machine().notifiers.find(handle);
    if (found == machine().notifiers.end())
        fault(kBadCall, "%p is no notifier", static_cast<void *>(handle));
    return found->second;
}

const std::shared_ptr<Mark> &find_mark(cnrtNotifier_t handle) {
    const std::shared_ptr<Mark> &mark = find_notifier(handle);
    if (!mark) fault(kBadCall, "the notifier has not been placed");
    return mark;
}

const Mark &reached_mark(cnrtNotifier_t handle) {
    const Mark &mark = *find_mark(handle);
    if (!mark.queue->has_reached(mark.position))
        fault(pending_code(), "a notifier has not been reached");
    return mark;
}

void *resolve(Gdram &gdram, const char *name, void *address, size_t bytes, bool on_device) {
    if (bytes == 0) fault(kBadCall, "the size is 0");
    if (on_device) return gdram.resolve(name, address, bytes);
    if (!address || Gdram::is_device_address(address))
        fault(kBadCall, "%s is at %p, which is not host memory", name, address);
    return address;
}

// These two check their operands at once, and again when they run: a block may be gone by then.

std::function<void()> copying(void *dst, void *src, size_t bytes, cnrtMemTransDir_t direction) {
    const auto operands = [=, &gdram = device().gdram] {
        return std::pair{resolve(gdram, "dst", dst, bytes, direction != cnrtMemcpyDevToHost),
                         resolve(gdram, "src", src, bytes, direction != cnrtMemcpyHostToDev)};
    };
    operands();
    return [=] {
        const auto [to, from] = operands();
        std::memmove(to, from, bytes);
    };
}

std::function<void()> filling(void *dst, int byte, size_t bytes) {
    const auto operand = [=, &gdram = device().gdram] {
        return resolve(gdram, "dst", dst, bytes, true);
    };
    operand();
    return [=] { std::memset(operand(), byte, bytes); };
}

} // namespace

Counts take_counts() {
    const std::lock_guard lock(machine().mutex);
    return std::exchange(counts(), {});
}

void enqueue_kernel(int architecture, cnrtDim3_t tasks, cnrtFunctionType_t type, cnrtQueue_t queue,
                    std::function<void()> body) {
    call([&] {
        for (const unsigned extent : {tasks.x, tasks.y, tasks.z})
            if (extent < 1 || extent > UINT16_MAX)
                fault(kBadCall, "the grid has an extent of %u, expected 1 to 65535", extent);
        if (type == cnrtFuncTypeUnion1 && tasks.x % kCoresPerCluster)
            fault(kBadCall, "dim.x is %u, expected a multiple of 4 for Union1", tasks.x);
        if (architecture > card().architecture)
            fault(kBadCall, "the kernel is for mtp_%d, but the card is an mtp_%d", architecture,
                  card().architecture);
        Queue &chosen = *find_queue(queue);
        chosen.push([launch = KernelLaunch{tasks, type, std::move(body), card(), seed()}, &chosen,
                     &gdram = device().gdram] {
            const Clock::time_point start = Clock::now();
            run_grid(launch, gdram);
            chosen.kernel_time += Clock::now() - start;
        });
    });
}

inline namespace cnrt {

cnrtRet_t cnrtGetLastError() { return std::exchange(unread_error, cnrtSuccess); }
cnrtRet_t cnrtPeekAtLastError() { return unread_error; }

const char *cnrtGetErrorStr(cnrtRet_t code) {
    return code == latest_fault.code ? latest_fault.text : "no details are left";
}

cnrtRet_t cnrtGetDeviceCount(unsigned *count) {
    return call([&] {
        require_device(0);
        *count = kDevices;
    });
}

cnrtRet_t cnrtGetDevice(int *id) {
    return call([&] { *id = current_device; });
}

cnrtRet_t cnrtSetDevice(int id) {
    return call([&] {
        require_device(id);
        current_device = id;
    });
}

cnrtRet_t cnrtGetDeviceProperties(cnrtDeviceProp_t *properties, int id) {
    return call([&] {
        require_device(id);
        *properties = {"BANG simulator"};
    });
}

cnrtRet_t cnrtDeviceGetAttribute(int *value, cnrtDeviceAttr_t which, int id) {
    return call([&] {
        require_device(id);
        *value = which == cnrtAttrClusterCount ? card().clusters : kCoresPerCluster;
    });
}

cnrtRet_t cnrtSyncDevice() {
    return call([] {
        for (const auto &[handle, queue] : device().queues)
            queue->finish();
        for (const auto &[handle, queue] : device().queues)
            queue->report_fault();
    });
}

cnrtRet_t cnrtMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return call([&] {
        *free_bytes = device().gdram.free_bytes();
        *total_bytes = kGdramBytes;
    });
}

cnrtRet_t cnrtMalloc(void **block, size_t bytes) {
    return call([&] { *block = device().gdram.allocate(bytes); });
}

cnrtRet_t cnrtFree(void *block) {
    return call([&] { device().gdram.free(block); });
}

cnrtRet_t cnrtHostMalloc(void **block, size_t bytes) {
    return call([&] {
        if (posix_memalign(block, kAlignment, bytes) != 0)
            fault(cnrtErrorNoMem, "%zu bytes are more memory than is available", bytes);
        machine().host_blocks.insert(*block);
    });
}

cnrtRet_t cnrtFreeHost(void *block) {
    return call([&] {
        if (!machine().host_blocks.erase(block))
            fault(kBadCall, "%p is not from cnrtHostMalloc", block);
        std::free(block);
    });
}

cnrtRet_t cnrtMemcpy(void *dst, void *src, size_t bytes, cnrtMemTransDir_t direction) {
    return call([&] { copying(dst, src, bytes, direction)(); });
}

cnrtRet_t cnrtMemcpyAsync(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
                          cnrtMemTransDir_t direction) {
    return call([&] { find_queue(queue)->push(copying(dst, src, bytes, direction)); });
}

cnrtRet_t cnrtMemcpyAsync_V2(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
                             cnrtMemTransDir_t direction) {
    return cnrtMemcpyAsync(dst, src, bytes, queue, direction);
}

cnrtRet_t cnrtMemcpyAsync_V3(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
                             cnrtMemTransDir_t direction) {
    return cnrtMemcpyAsync(dst, src, bytes, queue, direction);
}

cnrtRet_t cnrtMemset(void *dst, int byte, size_t bytes) {
    return call([&] { filling(dst, byte, bytes)(); });
}

cnrtRet_t cnrtMemsetAsync(void *dst, int byte, size_t bytes, cnrtQueue_t queue) {
    return call([&] { find_queue(queue)->push(filling(dst, byte, bytes)); });
}

cnrtRet_t cnrtQueueCreate(cnrtQueue_t *queue) {
    return call([&] {
        *queue = new_handle<cnrtQueue_t>();
        device().queues[*queue] = std::make_shared<Queue>();
    });
}

cnrtRet_t cnrtQueueDestroy(cnrtQueue_t handle) {
    return call([&] {
        if (!handle) fault(kBadCall, "the default queue cannot be destroyed");
        const std::shared_ptr<Queue> queue = find_queue(handle);
        device().queues.erase(handle);
        queue->finish();
        queue->report_fault();
    });
}

cnrtRet_t cnrtQueueSync(cnrtQueue_t handle) {
    return call([&] {
        Queue &queue = *find_queue(handle);
        queue.finish();
        queue.report_fault();
    });
}

cnrtRet_t cnrtNotifierCreate(cnrtNotifier_t *notifier) {
    return call([&] {
        *notifier = new_handle<cnrtNotifier_t>();
        machine().notifiers[*notifier] = nullptr;
    });
}

cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier) {
    return call([&] {
        find_notifier(notifier);
        machine().notifiers.erase(notifier);
    });
}

cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue) {
    return call([&] {
        const auto mark = std::make_shared<Mark>(Mark{find_queue(queue), 0, {}, {}});
        find_notifier(notifier) = mark;
        mark->position = mark->queue->push([mark] {
            mark->time = Clock::now();
            mark->kernel_time = mark->queue->kernel_time;
        });
    });
}

// Work is never ready when first asked about, and then is, so that polling ends.
cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier) {
    return call([&] {
        const Mark &mark = *find_mark(notifier);
        if (mark.queue->has_reached(mark.position)) return mark.queue->report_fault();
        mark.queue->advance_to(mark.position);
        fault(pending_code(), "the notifier has not been reached");
    });
}

cnrtRet_t cnrtWaitNotifier(cnrtNotifier_t notifier) {
    return call([&] {
        const Mark &mark = *find_mark(notifier);
        mark.queue->advance_to(mark.position);
        mark.queue->report_fault();
    });
}

cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned flags) {
    return call([&] {
        if (flags) fault(kBadCall, "flags is %u, expected 0", flags);
        find_queue(queue)->push(
            [mark = find_mark(notifier)] { mark->queue->advance_to(mark->position); });
    });
}

cnrtRet_t cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end, float *milliseconds) {
    return call([&] {
        const Mark &first = reached_mark(start), &last = reached_mark(end);
        *milliseconds = std::chrono::duration<float, std::milli>(last.time - first.time).count();
    });
}

cnrtRet_t cnrtNotifierDuration(cnrtNotifier_t start, cnrtNotifier_t end, float *microseconds) {
    return call([&] {
        const Mark &first = reached_mark(start), &last = reached_mark(end);
        if (first.queue != last.queue) fault(kBadCall, "the notifiers are in different queues");
        const Clock::duration busy = last.kernel_time - first.kernel_time;
        *microseconds = std::chrono::duration<float, std::micro>(busy).count();
    });
}

} // namespace cnrt
} // namespace infiniop::sim
