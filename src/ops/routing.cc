#include "ops/routing.h"

#include "ops/entry_points.h"

#include <cmath>

namespace infiniop {

Operand Routing::output_for_rows(const char *name, infiniDtype_t dtype, Desc x_desc) {
    InfiniopTensorDescriptor rows({x_desc ? x_desc->length(-2) : 0}, dtype);
    return output(name, &rows);
}

Routing::Routing(Desc x_desc)
    : values(output_for_rows("values", INFINI_DTYPE_F32, x_desc)),
      indices(output_for_rows("indices", INFINI_DTYPE_I32, x_desc)), x(input("x", x_desc)) {
    x.require_dtype(kNarrowFloats);
    x.require_rank(2);
    require(experts() >= 1 && experts() <= INFINIOP_MAX_TOPK_LENGTH, kBadShape,
            "x has shape {}, expected 1 to {} experts", x.shape, INFINIOP_MAX_TOPK_LENGTH);
}

void Routing::check_outputs(size_t topk, const CallMemory &memory) const {
    require(topk >= 1 && topk <= size_t(experts()), kBadParam,
            "topk is {}, expected 1 to {} since x has shape {}", topk, experts(), x.shape);
    for (const Operand *out : {&values, &indices})
        memory.require_room(*out, out->bytes.end * int64_t(topk));
}

TopKRouterPlan::TopKRouterPlan(Desc x_desc, Desc bias_desc)
    : Routing(x_desc), bias(input("bias", bias_desc)) {
    require(experts() == kExperts, kBadShape, "x has shape {}, expected rows of {} experts",
            x.shape, kExperts);
    bias.require_dtype({INFINI_DTYPE_F32});
    bias.require_shape({kExperts}, x);
}

void TopKRouterPlan::check(const Args &args, const CallMemory &memory) const {
    require(std::isfinite(args.factor), kBadParam, "factor is {}, expected a finite value",
            args.factor);
    check_outputs(args.topk, memory);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateTopksoftmaxDescriptor(infiniopHandle_t handle,
                                                   InfiniopDescriptor **desc, Desc x) {
    return create<TopKSoftmaxPlan>("topksoftmax", handle, desc, x);
}
infiniStatus_t infiniopTopksoftmax(InfiniopDescriptor *desc, void *workspace, size_t size,
                                   void *values, void *indices, const void *x, size_t topk,
                                   int norm, void *stream) {
    return run<TopKSoftmaxPlan>("topksoftmax", desc, workspace, size, stream, values, indices, x,
                                topk, norm != 0);
}

infiniStatus_t infiniopCreateTopkrouterDescriptor(infiniopHandle_t handle,
                                                  InfiniopDescriptor **desc, Desc x, Desc bias) {
    return create<TopKRouterPlan>("topkrouter", handle, desc, x, bias);
}
infiniStatus_t infiniopTopkrouter(InfiniopDescriptor *desc, void *workspace, size_t size,
                                  void *values, void *indices, const void *x, const void *bias,
                                  float factor, size_t topk, void *stream) {
    return run<TopKRouterPlan>("topkrouter", desc, workspace, size, stream, values, indices, x,
                               bias, factor, topk);
}
