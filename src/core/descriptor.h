// The C boundary of every operator: `create` and `run` are all that its entry points call.
#pragma once

#include "core/float_mode.h"
#include "core/handle.h"
#include "core/plan.h"

#include <infiniop/operator_descriptor.h>

namespace infiniop {

// A kernel's call with its types erased, so that the code round it is compiled only once.
struct Invocation {
    void (*invoke)(const Plan &plan, const void *args, Launch launch);
    const void *args;
    size_t args_bytes;
    bool capturable;
};

} // namespace infiniop

struct InfiniopDescriptor {
    InfiniopDescriptor(const char *name, const InfiniopHandle &handle,
                       std::unique_ptr<const infiniop::Plan> prepared, size_t workspace_bytes,
                       size_t table_bytes);

    // Checks what every run call has in common.
    infiniop::CallMemory admit(const char *called, void *workspace, size_t size,
                               const void *const *data) const;
    // Runs the kernel, or adds it to the graph that this thread is capturing.
    void submit(const infiniop::Invocation &call, void *workspace, void *stream) const;

    // InfiniCore's clients read these two at the start of the object, so it has no vtable.
    infiniDevice_t device;
    int device_id;

    const char *op; // the operator's name, which implies the plan's type
    size_t workspace_size = 0, table_size;
    std::shared_ptr<const infiniop::Plan> plan; // captured graphs share it
};

namespace infiniop {

template <class PlanType>
struct Prepared final : PlanType {
    template <class... Parameters>
    explicit Prepared(const InfiniopHandle &handle, Parameters... parameters)
        : PlanType(parameters...), kernel(handle.backend()->prepare(*this)) {}

    static void invoke(const Plan &plan, const void *args, Launch launch) {
        const auto &self = static_cast<const Prepared &>(plan);
        if (!self.writes_nothing())
            self.kernel.run(*static_cast<const typename PlanType::Args *>(args), launch);
    }

    Kernel<PlanType> kernel;
};

template <class PlanType, class... Parameters>
[[gnu::noinline]] infiniStatus_t create(const char *op, infiniopHandle_t handle,
                                        InfiniopDescriptor **desc, Parameters... parameters) {
    return guard(op, [&] {
        const DefaultFloatMode mode;
        non_null(desc, "desc");
        const auto *prepared = new Prepared<PlanType>(*non_null(handle, "handle"), parameters...);
        std::unique_ptr<const Plan> plan(prepared);
        *desc =
            new InfiniopDescriptor(op, *handle, std::move(plan), prepared->kernel.workspace_bytes,
                                   prepared->kernel.table_bytes);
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
    using Args = typename PlanType::Args;
    static_assert(std::is_trivially_copyable_v<Args>, "a graph keeps their bytes");
    return guard(op, [&] {
        const DefaultFloatMode mode;
        const void *const data[] = {address_in(values)...};
        const CallMemory memory =
            non_null(desc, "desc")->admit(op, workspace, workspace_size, data);
        const Args args{values...};
        static_cast<const PlanType &>(*desc->plan).check(args, memory);
        desc->submit({Prepared<PlanType>::invoke, &args, sizeof args, PlanType::kCapturable},
                     workspace, stream);
    });
}

} // namespace infiniop
