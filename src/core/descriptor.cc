#include "core/descriptor.h"

#include <cstring>

using namespace infiniop;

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

infiniStatus_t infiniopDestroyDescriptor(infiniopOperatorDescriptor_t desc) {
    delete desc;
    return INFINI_STATUS_SUCCESS;
}
