#include "core/backend.h"

#include "ops/plans.h"

namespace infiniop {

#define INFINIOP_PLAN(PlanType)                                                                    \
    Kernel<PlanType> Backend::prepare(const PlanType &) const {                                    \
        fail(INFINI_STATUS_NOT_IMPLEMENTED, "the {} backend does not have this operator",          \
             device_);                                                                             \
    }
#include "ops/plans.def"

} // namespace infiniop
