// The C boundary of every operator: `create` and `run` are all that its entry points call.
#pragma once

#include "core/float_mode.h"
#include "core/handle.h"
#include "core/plan.h"
#include "runtime/capture.h"

#include <infiniop/operator_descriptor.h>

struct InfiniopDescriptor {
    // InfiniCore's clients read these two at the start of the object, so it has no vtable.
    infiniDevice_t device;
    int device_id;

    const char *op; // the operator's name, which implies the plan's type
    size_t workspace_size;
    std::shared_ptr<const infiniop::Plan> plan; // captured graphs share it

    // Checks what every run call has in common.
    infiniop::CallMemory admit(const char *called, void *workspace, size_t size,
                               const void *const *data) const;
};

namespace infiniop {

template <class PlanType>
struct Prepared final : PlanType {
    template <class... Parameters>
    explicit Prepared(const InfiniopHandle &handle, Parameters... parameters)
        : PlanType(parameters...), kernel(handle.backend()->prepare(*this)) {}

    void operator()(const typename PlanType::Args &args, Launch launch) const {
        if (!this->writes_nothing()) kernel.run(args, launch);
    }

    Kernel<PlanType> kernel;
};

template <class PlanType, class... Parameters>
infiniStatus_t create(const char *op, infiniopHandle_t handle, InfiniopDescriptor **desc,
                      Parameters... parameters) {
    return guard(op, [&] {
        const DefaultFloatMode mode;
        non_null(desc, "desc");
        auto plan =
            std::make_shared<Prepared<PlanType>>(*non_null(handle, "handle"), parameters...);
        if (handle->checks == Checks::kGgmlCuda) check_ggml_cuda(op, *plan);
        const size_t bytes = plan->writes_nothing() ? 0 : plan->kernel.workspace_bytes;
        *desc =
            new InfiniopDescriptor{handle->device, handle->device_id, op,
                                   bytes ? bytes + kWorkspaceAlignment - 1 : 0, std::move(plan)};
    });
}

template <class T>
const void *address_in(T value) {
    if constexpr (std::is_pointer_v<T>) return value;
    return nullptr;
}

// `values` are the members of PlanType::Args.
template <class PlanType, class... Values>
infiniStatus_t run(const char *op, const InfiniopDescriptor *desc, void *workspace,
                   size_t workspace_size, void *stream, Values... values) {
    return guard(op, [&] {
        const DefaultFloatMode mode;
        const void *const data[] = {address_in(values)...};
        const CallMemory memory =
            non_null(desc, "desc")->admit(op, workspace, workspace_size, data);
        const auto &plan = static_cast<const Prepared<PlanType> &>(*desc->plan);
        const typename PlanType::Args args{values...};
        plan.check(args, memory);
        const size_t padding =
            desc->workspace_size ? -uintptr_t(workspace) % kWorkspaceAlignment : 0;
        const Launch launch = {static_cast<std::byte *>(workspace) + padding, stream};
        if (!infinirtIsCapturing() || desc->device != INFINI_DEVICE_CPU) return plan(args, launch);

        if constexpr (PlanType::kCapturable)
            capture(op, [owner = desc->plan, &plan, args, launch] {
                const DefaultFloatMode mode_of_launch;
                plan(args, launch);
            });
        else
            fail(INFINI_STATUS_NOT_IMPLEMENTED,
                 "this thread is capturing a graph, which cannot hold a sampler");
    });
}

} // namespace infiniop
