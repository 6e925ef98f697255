#include "ops/indexing.h"

#include "ops/entry_points.h"

namespace infiniop {

void check_ids(const Operand &operand, const int64_t *ids, int64_t rows) {
    for (int64_t i = 0; i < operand.count; ++i) {
        if (uint64_t(ids[i]) < uint64_t(rows)) continue;
        Message id;
        operand.dtype == INFINI_DTYPE_U64 ? print(id, uint64_t(ids[i])) : print(id, ids[i]);
        fail(kBadParam, "{} holds {} at position {}, expected an id in [0, {})", operand.name, id,
             i, rows);
    }
}

GetRowsPlan::GetRowsPlan(Desc y_desc, Desc table_desc, Desc ids_desc)
    : y(output("y", y_desc)), table(input("table", table_desc, kMayBeQuantised)),
      ids(input("ids", ids_desc)) {
    ids.require_dtype(kIntegers);
    (kFloats | kQuantised).contains(table.dtype) ? y.require_dtype(kFloats)
                                                 : y.require_dtype_of(table);
    table.require_rank(2, kMaxRank);
    const int batch_rank = table.rank() - 2;
    ids.require_rank(batch_rank, kMaxRank - 1);
    Dims shape = ids.shape;
    for (int axis = 0; axis < batch_rank; ++axis)
        shape[axis] = table.shape[axis];
    ids.require_shape(shape, table);
    y.require_shape(shape.with(table.shape[-1]), ids);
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

} // namespace infiniop

using namespace infiniop;

INFINIOP_OPERATOR_2(GetRows, "get_rows", GetRowsPlan)
INFINIOP_OPERATOR_2(GetRowsBack, "get_rows_back", GetRowsBackPlan)
