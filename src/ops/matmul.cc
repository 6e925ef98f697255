#include "ops/matmul.h"

#include "ops/entry_points.h"

#include <cmath>

namespace infiniop {
namespace {

Tensor at_rank_4(const Tensor &tensor) {
    Dims shape, strides;
    for (int axis = -4; axis < 0; ++axis) {
        shape.push_back(tensor.length(axis));
        strides.push_back(axis >= -tensor.rank() ? tensor.strides[axis] : 0);
    }
    return {shape, strides, tensor.dtype};
}

// Batches that share their weights become more rows of one batch, where the strides of x and y
// allow it. The weights are then read once.
Product folded(Product product) {
    if (product.x.empty() || product.y.empty()) return product;
    for (int axis : {1, 0}) {
        const int64_t group = product.x.shape[axis] / product.w.shape[axis], rows = product.n();
        const auto adjoins = [=](const Tensor &t) {
            return rows == 1 || t.strides[axis] == rows * t.strides[2];
        };
        if (group == 1 || !adjoins(product.x) || !adjoins(product.y)) continue;
        for (Tensor *tensor : {&product.x, &product.y}) {
            Dims shape = tensor->shape, strides = tensor->strides;
            if (rows == 1) strides[2] = strides[axis];
            shape[2] *= group;
            shape[axis] /= group;
            strides[axis] *= group;
            *tensor = {shape, strides, tensor->dtype};
        }
    }
    return product;
}

void check_factor_types(const Operand &y, const Operand &w, const Operand &x, int activations) {
    require(activations >= INFINIOP_ACTIVATIONS_Q8 && activations <= INFINIOP_ACTIVATIONS_Q8_FAST,
            kBadParam, "activations is {}, expected an infiniopActivations_t", activations);
    w.require_dtype(kNarrowFloats | kQuantized | kPacked);
    require(!w.packed() || activations != INFINIOP_ACTIVATIONS_F32, kBadParam,
            "activations is F32, expected Q8 since w has dtype {}", w.dtype);
    x.require_dtype(kNarrowFloats);
    y.require_dtype(kNarrowFloats);
}

Product checked_mul_mat(const Operand &y, const Operand &w, const Operand &x, int activations) {
    check_factor_types(y, w, x, activations);
    x.require_rank(1, 4);
    w.require_rank(2, std::max(x.rank(), 2));
    x.require_shape(x.shape.without_last().with(w.shape[-1]), w);
    for (int axis : {-3, -4})
        require(w.length(axis) ? x.length(axis) % w.length(axis) == 0 : x.length(axis) == 0,
                kBadShape, "w has shape {}, expected batch lengths that divide those of x's {}",
                w.shape, x.shape);
    y.require_shape(x.shape.without_last().with(w.shape[-2]), x);
    return {at_rank_4(y), at_rank_4(w), at_rank_4(x), activations};
}

Product checked_mul_mat_id(const Operand &y, const Operand &w, const Operand &x, const Operand &ids,
                           int activations) {
    check_factor_types(y, w, x, activations);
    ids.require_dtype(kIntegers);
    w.require_rank(3);
    ids.require_rank(2);
    x.require_rank(3);
    x.require_shape(x.shape.without_last().with(w.shape[2]), w);
    x.require_shape({ids.shape[0], x.shape[1], x.shape[2]}, ids);
    require(x.shape[1] ? ids.shape[1] % x.shape[1] == 0 : ids.shape[1] == 0, kBadShape,
            "x has shape {}, expected an axis 1 that divides that of ids' {}", x.shape, ids.shape);
    y.require_shape(ids.shape.with(w.shape[1]), y.length(-1) == w.shape[1] ? ids : w);
    return {at_rank_4(y), at_rank_4(w), at_rank_4(x), activations};
}

Product checked_gemm(const Operand &c, const Operand &a, const Operand &b) {
    c.require_dtype(kNarrowFloats);
    c.require_rank(2, 3);
    for (const Operand *factor : {&a, &b}) {
        factor->require_dtype_of(c);
        factor->require_rank(2, 3);
        require(factor->length(-3) == 1 || factor->length(-3) == c.length(-3), kBadShape,
                "{} has shape {}, expected a batch of 1 or as in c's {}", factor->name,
                factor->shape, c.shape);
    }
    const auto with_matrix = [](const Operand &operand, int64_t rows, int64_t columns) {
        return operand.shape.without_last().without_last().with(rows).with(columns);
    };
    b.require_shape(with_matrix(b, a.shape[-1], b.shape[-1]), a);
    c.require_shape(with_matrix(c, a.shape[-2], b.shape[-1]), c.shape[-1] == b.shape[-1] ? a : b);

    Tensor w = at_rank_4(b), x = at_rank_4(a);
    std::swap(w.shape[2], w.shape[3]);
    std::swap(w.strides[2], w.strides[3]);
    if (x.shape[1] == 1) {
        x.shape[1] = c.length(-3);
        x.strides[1] = 0;
    }
    return {at_rank_4(c), w.resized(w.shape), x.resized(x.shape), INFINIOP_ACTIVATIONS_F32};
}

} // namespace

int64_t Product::few_rows() const {
    if (w.packed()) return INT64_MAX;
    if (w.quantized()) return kFewRows / 2;
    // Long dot products keep near the peak, so they serve until a pair of panels is nearly full.
    // BF16 by BF16 leaves them sooner, since its panels may have an instruction of twice the speed.
    const bool pairs = w.dtype == INFINI_DTYPE_BF16 && x.dtype == INFINI_DTYPE_BF16;
    if (w.dense_rows()) return k() >= 256 && !pairs ? 28 : kFewRows;
    return dense_columns() ? kFewRows : 0;
}

Product::Path Product::path() const {
    if (w.packed()) return kPackedWeights;
    if (w.quantized()) return n() <= few_rows() ? kQuantizedGemv : kQuantizedGemm;
    if (n() <= few_rows()) return kGemv;
    return batches() > 1 ? kBatched : kGeneral;
}

MulMatPlan::MulMatPlan(Desc y_desc, Desc w_desc, Desc x_desc, int activations)
    : y(output("y", y_desc)), w(input("w", w_desc, kMayBePacked)), x(input("x", x_desc)),
      product(folded(checked_mul_mat(y, w, x, activations))) {}

MulMatIdPlan::MulMatIdPlan(Desc y_desc, Desc w_desc, Desc x_desc, Desc ids_desc, int activations)
    : y(output("y", y_desc)), w(input("w", w_desc, kMayBePacked)), x(input("x", x_desc)),
      ids(input("ids", ids_desc)), product(checked_mul_mat_id(y, w, x, ids, activations)) {}

void MulMatIdPlan::refuse_id(int64_t position, int64_t id) const {
    fail(kBadParam, "ids holds {} at position {}, expected -1 or an id in [0, {})",
         LoadedInteger{ids.dtype, id}, position, experts());
}

GemmPlan::GemmPlan(Desc c_desc, Desc a_desc, Desc b_desc)
    : c(output("c", c_desc)), a(input("a", a_desc)), b(input("b", b_desc)),
      product(folded(checked_gemm(c, a, b))) {}

void GemmPlan::check(const Args &args, const CallMemory &) const {
    require(std::isfinite(args.alpha), kBadParam, "alpha is {}, expected a finite value",
            args.alpha);
    require(std::isfinite(args.beta), kBadParam, "beta is {}, expected a finite value", args.beta);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateMulMatDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                              Desc y, Desc w, Desc x,
                                              infiniopActivations_t activations) {
    return create<MulMatPlan>("mul_mat", handle, desc, y, w, x, activations);
}
INFINIOP_RUN_2(MulMat, "mul_mat", MulMatPlan)

infiniStatus_t infiniopCreateMulMatIdDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                Desc y, Desc w, Desc x, Desc ids,
                                                infiniopActivations_t activations) {
    return create<MulMatIdPlan>("mul_mat_id", handle, desc, y, w, x, ids, activations);
}
infiniStatus_t infiniopMulMatId(InfiniopDescriptor *desc, void *workspace, size_t size, void *y,
                                const void *w, const void *x, const void *ids, void *stream) {
    return run<MulMatIdPlan>("mul_mat_id", desc, workspace, size, stream, y, w, x, ids);
}

infiniStatus_t infiniopGetMulMatPath(InfiniopDescriptor *desc, const char **name) {
    static constexpr const char *kNames[] = {
        "matrix-vector", "quantised matrix-vector", "quantised matrix-matrix", "batched", "general",
        "packed"};
    return guard("mul_mat", [&] {
        const auto *mul_mat = dynamic_cast<const MulMatPlan *>(non_null(desc, "desc")->plan.get());
        const auto *gemm = dynamic_cast<const GemmPlan *>(desc->plan.get());
        require(mul_mat || gemm, kBadParam,
                "desc was created for {}, expected a descriptor of mul_mat or gemm", desc->op);
        *non_null(name, "name") = kNames[(gemm ? gemm->product : mul_mat->product).path()];
    });
}

infiniStatus_t infiniopCreateGemmDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                            Desc c, Desc a, Desc b) {
    return create<GemmPlan>("gemm", handle, desc, c, a, b);
}
infiniStatus_t infiniopGemm(InfiniopDescriptor *desc, void *workspace, size_t size, void *c,
                            const void *a, const void *b, float alpha, float beta, void *stream) {
    return run<GemmPlan>("gemm", desc, workspace, size, stream, c, a, b, alpha, beta);
}
