#include "core/backend.h"

/* Written by scripts/lists.py. */
#include "ops/attention.h"
#include "ops/beam_step.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/int4.h"
#include "ops/kv_cache.h"
#include "ops/linspace.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/paged_attention.h"
#include "ops/random_sample.h"
#include "ops/reduce.h"
#include "ops/routing.h"
#include "ops/sample.h"
#include "ops/sample_batch.h"
#include "ops/sequence.h"
#include "ops/shards.h"
#include "ops/softmax.h"
#include "ops/upscale.h"
#include "ops/verify_draft.h"
/* End of the list. */

namespace infiniop {

#define INFINIOP_PLAN(PlanType)                                                                    \
    Kernel<PlanType> Backend::prepare(const PlanType &) const {                                    \
        fail(INFINI_STATUS_NOT_IMPLEMENTED, "the {} backend does not have this operator",          \
             device_);                                                                             \
    }
#include "ops/plans.def"

} // namespace infiniop
