#include "ops/indexing.h"

#include "ops/entry_points.h"

namespace infiniop {

namespace {

void check_look_up(const Operand &y, const Operand &table, const Operand &ids) {
    ids.require_dtype(kIntegers);
    y.require_dtype_for(table, kFloats | kQuantized, kFloats);
    const int batch_rank = table.rank() - 2;
    ids.require_rank(batch_rank, kMaxRank - 1);
    Dims shape = ids.shape;
    for (int axis = 0; axis < batch_rank; ++axis)
        shape[axis] = table.shape[axis];
    ids.require_shape(shape, table);
    y.require_shape(shape.with(table.shape[-1]), ids);
}

} // namespace

void refuse_id(const Operand &ids, int64_t position, int64_t id, int64_t rows) {
    fail(kBadParam, "{} holds {} at position {}, expected an id in [0, {})", ids.name,
         LoadedInteger{ids.dtype, id}, position, rows);
}

GetRowsPlan::GetRowsPlan(Desc y_desc, Desc table_desc, Desc ids_desc)
    : y(output("y", y_desc)), table(input("table", table_desc, kMayBeQuantized)),
      ids(input("ids", ids_desc)) {
    table.require_rank(2, kMaxRank);
    check_look_up(y, table, ids);
}

EmbeddingPlan::EmbeddingPlan(Desc out_desc, Desc ids_desc, Desc weight_desc)
    : out(output("out", out_desc)), ids(input("ids", ids_desc)),
      weight(input("weight", weight_desc, kMayBeQuantized)) {
    weight.require_rank(2);
    check_look_up(out, weight, ids);
}

GetRowsBackPlan::GetRowsBackPlan(Desc dtable_desc, Desc dy_desc, Desc ids_desc)
    : dtable(output("dtable", dtable_desc)), dy(input("dy", dy_desc)), ids(input("ids", ids_desc)) {
    dy.require_dtype(kFloats);
    ids.require_dtype(kIntegers);
    dtable.require_dtype_of(dy);
    dy.require_rank(1, kMaxRank);
    ids.require_shape(dy.shape.without_last(), dy);
    dtable.require_rank(2);
    dtable.require_shape({dtable.shape[0], dy.shape[-1]}, dy);
    require(dtable.shape[0] > 0 || ids.empty(), kBadShape,
            "dtable has shape {}, expected a row or more since ids is not empty", dtable.shape);
}

LastTokenPlan::LastTokenPlan(Desc out_desc, Desc hidden_desc, Desc offsets_desc)
    : out(output("out", out_desc)), hidden(input("hidden", hidden_desc)),
      offsets(input("offsets", offsets_desc)) {
    hidden.require_dtype(kFloats);
    hidden.require_rank(2, 3);
    offsets.require_dtype(kIntegers);
    offsets.require_rank(1);
    require(!offsets.empty(), kBadShape, "offsets has shape [0], expected one entry or more");
    out.require_dtype_of(hidden);
    const Dims batch = hidden.rank() == 3 ? Dims{1} : Dims{};
    out.require_shape(batch.with(offsets.count - 1).with(hidden.shape[-1]),
                      out.length(-2) == offsets.count - 1 ? hidden : offsets);
}

void LastTokenPlan::check_offset(int64_t position, int64_t value) const {
    require(value >= 1 && value <= rows(), kBadParam,
            "offsets holds {} at position {}, expected 1 to {} since hidden has shape {}",
            LoadedInteger{offsets.dtype, value}, position, rows(), hidden.shape);
}

} // namespace infiniop

using namespace infiniop;

INFINIOP_OPERATOR_2(GetRows, "get_rows", GetRowsPlan)
INFINIOP_OPERATOR_2(GetRowsBack, "get_rows_back", GetRowsBackPlan)

infiniStatus_t infiniopCreateEmbeddingDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                 Desc out, Desc ids, Desc weight) {
    return create<EmbeddingPlan>("embedding", handle, desc, out, ids, weight);
}
infiniStatus_t infiniopEmbedding(InfiniopDescriptor *desc, void *out, const void *ids,
                                 const void *weight, void *stream) {
    return run<EmbeddingPlan>("embedding", desc, nullptr, 0, stream, out, ids, weight);
}

infiniStatus_t infiniopCreateSelectLastTokenHiddenDescriptor(infiniopHandle_t handle,
                                                             InfiniopDescriptor **desc, Desc out,
                                                             Desc hidden, Desc offsets) {
    return create<LastTokenPlan>("select_last_token_hidden", handle, desc, out, hidden, offsets);
}
infiniStatus_t infiniopSelectLastTokenHidden(InfiniopDescriptor *desc, void *out,
                                             const void *hidden, const void *offsets,
                                             void *stream) {
    return run<LastTokenPlan>("select_last_token_hidden", desc, nullptr, 0, stream, out, hidden,
                              offsets);
}
