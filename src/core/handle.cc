#include "core/handle.h"

#include "bang/backend.h"
#include "cpu/backend.h"

#include <infinirt.h>

using namespace infiniop;

std::unique_ptr<Backend> InfiniopHandle::backend() const {
    if (device == INFINI_DEVICE_BANG) return std::make_unique<bang::BangBackend>(device_id);
    return std::make_unique<cpu::CpuBackend>(isa,
                                             cpu::Threads{threads, threads_required, host_pool});
}

infiniStatus_t infiniopCreateHandle(infiniopHandle_t *handle) {
    infiniDevice_t device;
    int device_id;
    infinirtGetDevice(&device, &device_id);
    return infiniopCreateHandleOnDevice(handle, device, device_id);
}

infiniStatus_t infiniopCreateHandleOnDevice(infiniopHandle_t *handle, infiniDevice_t device,
                                            int device_id) {
    // Only a device that exists has a name, and infinirt explains why this one has none.
    const char *name;
    if (const infiniStatus_t status = infinirtGetDeviceName(device, device_id, &name))
        return status;
    return guard("handle", [&] {
        non_null(handle, "handle");
        const int threads = cpu::default_thread_count();
        const cpu::Isa isa = cpu::default_isa();
        *handle = new InfiniopHandle{device, device_id, threads, isa};
    });
}

infiniStatus_t infiniopDestroyHandle(infiniopHandle_t handle) {
    delete handle;
    return INFINI_STATUS_SUCCESS;
}

infiniStatus_t infiniopGetThreadCount(infiniopHandle_t handle, int *count) {
    return guard("handle",
                 [&] { *non_null(count, "count") = non_null(handle, "handle")->threads; });
}

infiniStatus_t infiniopSetThreadCount(infiniopHandle_t handle, int count) {
    return guard("handle", [&] {
        non_null(handle, "handle")->threads = cpu::checked_thread_count("the thread count", count);
        handle->threads_required = true;
    });
}

infiniStatus_t infiniopSetParallelFor(infiniopHandle_t handle, infiniopParallelFor_t parallel_for,
                                      void *context) {
    return guard("handle",
                 [&] { non_null(handle, "handle")->host_pool = {parallel_for, context}; });
}

infiniStatus_t infiniopGetIsa(infiniopHandle_t handle, const char **name) {
    return guard("handle",
                 [&] { *non_null(name, "name") = cpu::isa_name(non_null(handle, "handle")->isa); });
}

infiniStatus_t infiniopSetIsa(infiniopHandle_t handle, const char *name) {
    return guard("handle", [&] {
        non_null(handle, "handle")->isa = cpu::parse_isa("isa", non_null(name, "name"));
    });
}

const char *infiniopAvailableIsa(int index) {
    return index >= 0 && index <= int(cpu::widest_isa()) ? cpu::isa_name(cpu::Isa(index)) : nullptr;
}
