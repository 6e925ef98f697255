// DRY ("don't repeat yourself") lowers the tokens that would extend a repeat.
#pragma once

#include "ops/history.h"

namespace infiniop {

struct DryPenalty {
    int32_t token;
    float amount;
};

// A token may be listed more than once; the greatest amount counts.
std::vector<DryPenalty> dry_penalties(const SampleParams &params, const History &history);

} // namespace infiniop
