#include "core/descriptor.h"

#include "runtime/capture.h"

#include <cstring>

using namespace infiniop;

InfiniopDescriptor::InfiniopDescriptor(const char *name, const InfiniopHandle &handle,
                                       std::unique_ptr<const Plan> prepared, size_t workspace_bytes,
                                       size_t table_bytes)
    : device(handle.device), device_id(handle.device_id), op(name), table_size(table_bytes),
      plan(std::move(prepared)) {
    if (handle.checks == Checks::kGgmlCuda) check_ggml_cuda(op, *plan);
    if (workspace_bytes > 0 && !plan->writes_nothing())
        workspace_size = workspace_bytes + kWorkspaceAlignment - 1;
}

CallMemory InfiniopDescriptor::admit(const char *called, void *workspace, size_t size,
                                     const void *const *data) const {
    require(op == called || std::strcmp(op, called) == 0, kBadParam,
            "desc was created for {}, expected a descriptor of {}", op, called);
    require(size >= workspace_size, INFINI_STATUS_INSUFFICIENT_WORKSPACE,
            "workspace_size is {}, expected at least {}", size, workspace_size);
    if (workspace_size > 0) non_null(workspace, "workspace");
    const CallMemory memory = {*plan, data, workspace, workspace_size};
    plan->check_memory(memory);
    return memory;
}

void InfiniopDescriptor::submit(const Invocation &call, void *workspace, void *stream) const {
    const size_t padding = workspace_size ? -uintptr_t(workspace) % kWorkspaceAlignment : 0;
    const Launch launch = {static_cast<std::byte *>(workspace) + padding, stream};
    if (!infinirtIsCapturing() || device != INFINI_DEVICE_CPU)
        return call.invoke(*plan, call.args, launch);

    require(call.capturable, INFINI_STATUS_NOT_IMPLEMENTED,
            "this thread is capturing a graph, which cannot hold a sampler");
    const auto *bytes = static_cast<const std::byte *>(call.args);
    const std::vector<std::byte> args(bytes, bytes + call.args_bytes);
    capture(op, [plan = plan, invoke = call.invoke, args, launch] {
        const DefaultFloatMode mode;
        invoke(*plan, args.data(), launch);
    });
}

infiniStatus_t infiniopGetDescriptorDeviceType(const InfiniopDescriptor *desc,
                                               infiniDevice_t *device) {
    return guard("descriptor",
                 [&] { *non_null(device, "device") = non_null(desc, "desc")->device; });
}

infiniStatus_t infiniopGetDescriptorDeviceId(const InfiniopDescriptor *desc, int *device_id) {
    return guard("descriptor",
                 [&] { *non_null(device_id, "device_id") = non_null(desc, "desc")->device_id; });
}

infiniStatus_t infiniopGetWorkspaceSize(infiniopOperatorDescriptor_t desc, size_t *size) {
    return guard(desc ? desc->op : "descriptor",
                 [&] { *non_null(size, "size") = non_null(desc, "desc")->workspace_size; });
}

infiniStatus_t infiniopGetDescriptorTableSize(const InfiniopDescriptor *desc, size_t *size) {
    return guard("descriptor",
                 [&] { *non_null(size, "size") = non_null(desc, "desc")->table_size; });
}

infiniStatus_t infiniopDestroyDescriptor(infiniopOperatorDescriptor_t desc) {
    delete desc;
    return INFINI_STATUS_SUCCESS;
}
