// A backend turns a plan into a kernel for its device.
#pragma once

#include "core/error.h"

#include <cstddef>
#include <functional>

namespace infiniop {

// A cache line, and the widest vector.
constexpr size_t kWorkspaceAlignment = 64;

constexpr size_t aligned(size_t bytes) {
    return (bytes + kWorkspaceAlignment - 1) / kWorkspaceAlignment * kWorkspaceAlignment;
}

struct Launch {
    std::byte *workspace; // aligned to kWorkspaceAlignment
    void *stream;
};

// `run` may refer to the plan, which lives as long as the kernel, but not to the backend.
template <class PlanType>
struct Kernel {
    size_t workspace_bytes;
    std::function<void(const typename PlanType::Args &, Launch)> run;
    size_t table_bytes = 0; // of what `run` holds that grows with the shapes
};

#define INFINIOP_PLAN(PlanType) struct PlanType;
#include "ops/plans.def"

class Backend {
public:
    explicit Backend(infiniDevice_t device) : device_(device) {}
    virtual ~Backend() = default;

    // A backend declines every plan whose `prepare` it does not override.
#define INFINIOP_PLAN(PlanType) virtual Kernel<PlanType> prepare(const PlanType &plan) const;
#include "ops/plans.def"

private:
    infiniDevice_t device_;
};

} // namespace infiniop
