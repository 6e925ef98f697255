// The CPU backend has every operator. Each family's `prepare` is in the file of that name.
#pragma once

#include "core/backend.h"
#include "cpu/machine/cache.h"
#include "cpu/machine/isa.h"
#include "cpu/machine/team.h"

#include <algorithm>

namespace infiniop::cpu {

// Starting on a row and reducing its vectors takes as long as streaming this much.
constexpr double kRowOverheadBytes = 512;

// However short a row of logits is, it takes as long as reading a few thousand.
inline double sampling_bytes(int64_t rows, int64_t vocabulary) {
    return rows * (vocabulary + 4096.0) * sizeof(float);
}

class CpuBackend final : public Backend {
public:
    CpuBackend(Isa isa, Threads threads)
        : Backend(INFINI_DEVICE_CPU), isa_(isa), threads_(threads) {}

#define INFINIOP_PLAN(PlanType) Kernel<PlanType> prepare(const PlanType &plan) const override;
#include "ops/plans.def"

    Isa isa() const { return isa_; }

    // The threads for a job of at most `tasks` parts, which takes about as long as streaming
    // `bytes` from cache.
    Team team_for(int64_t tasks, double bytes) const {
        Threads useful = threads_;
        useful.count = Team::useful(std::min<int64_t>(threads_.count, tasks), bytes);
        return Team(useful);
    }

    Team team_for_sampling(int64_t rows, int64_t vocabulary) const {
        return team_for(rows, sampling_bytes(rows, vocabulary));
    }

private:
    Isa isa_;
    Threads threads_;
};

} // namespace infiniop::cpu
