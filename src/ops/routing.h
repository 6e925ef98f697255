#pragma once

#include "core/plan.h"

namespace infiniop {

// What the two routers share. Only a run knows `topk`, so the outputs are declared as [N].
struct Routing : Plan {
    explicit Routing(Desc x);
    void check_outputs(size_t topk, const CallMemory &memory) const;

    int64_t tokens() const { return x.shape[0]; }
    int64_t experts() const { return x.shape[1]; }

    Operand values, indices, x;

private:
    Operand output_for_rows(const char *name, infiniDtype_t dtype, Desc x);
};

struct TopKSoftmaxPlan : Routing {
    struct Args {
        void *values, *indices;
        const void *x;
        size_t topk;
        bool norm;
    };
    using Routing::Routing;
    void check(const Args &args, const CallMemory &memory) const {
        check_outputs(args.topk, memory);
    }
};

struct TopKRouterPlan : Routing {
    static constexpr int kExperts = 256, kGroups = 8, kKeptGroups = 4;
    struct Args {
        void *values, *indices;
        const void *x, *bias;
        float factor;
        size_t topk;
    };
    TopKRouterPlan(Desc x, Desc bias);
    void check(const Args &args, const CallMemory &memory) const;

    Operand bias;
};

} // namespace infiniop
