#pragma once

#include "core/plan.h"

#include <infiniop/ops/matmul.h>

namespace infiniop {

// y = x @ w^T with every tensor at rank 4, which MulMat and Gemm both come down to.
struct Product {
    enum Path { kGemv, kQuantizedGemv, kQuantizedGemm, kBatched, kGeneral, kPackedWeights };
    // Up to this many rows of x, dot products beat packing them. Integer products gain from packing
    // at half as many.
    static constexpr int kFewRows = 8;

    int64_t batches() const { return x.shape[0] * x.shape[1]; }
    int64_t m() const { return w.shape[2]; }
    int64_t n() const { return x.shape[2]; }
    int64_t k() const { return x.shape[3]; }
    bool dense_columns() const { return m() > 1 && w.strides[2] == 1; }
    bool rounds_x() const { return w.quantized() && activations != INFINIOP_ACTIVATIONS_F32; }
    // The most rows of x that the matrix-vector kernel takes with these weights.
    int64_t few_rows() const;
    Path path() const;

    Tensor y, w, x;
    int activations; // an infiniopActivations_t
};

struct MulMatPlan : Plan {
    using Args = TwoInputs;
    MulMatPlan(Desc y, Desc w, Desc x, int activations);

    Operand y, w, x;
    Product product;
};

struct MulMatIdPlan : Plan {
    struct Args {
        void *y;
        const void *w, *x, *ids;
    };
    MulMatIdPlan(Desc y, Desc w, Desc x, Desc ids, int activations);
    int64_t experts() const { return w.shape[0]; }
    [[noreturn]] void refuse_id(int64_t position, int64_t id) const;

    Operand y, w, x, ids;
    Product product; // its batch axes are experts in w and tokens in x and y
};

struct GemmPlan : Plan {
    struct Args {
        void *c;
        const void *a, *b;
        float alpha, beta;
    };
    GemmPlan(Desc c, Desc a, Desc b);
    void check(const Args &args, const CallMemory &) const;

    Operand c, a, b;
    Product product;
};

} // namespace infiniop
