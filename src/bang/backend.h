// The BANG backend, for Cambricon MLUs. It declines the operators that it does not list.
#pragma once

#include "core/backend.h"

namespace infiniop::bang {

class BangBackend final : public Backend {
public:
    explicit BangBackend(int device_id) : Backend(INFINI_DEVICE_BANG), device_id_(device_id) {}

    using Backend::prepare;
    Kernel<RandomSamplePlan> prepare(const RandomSamplePlan &plan) const override;

private:
    int device_id_;
};

} // namespace infiniop::bang
