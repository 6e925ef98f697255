#include "ops/int4.h"

#include "ops/entry_points.h"

namespace infiniop {

Int4Plan::Int4Plan(Desc out_desc, Desc qweight_desc, Desc scales_desc, Desc zeros_desc,
                   Desc g_idx_desc, bool gptq)
    : out(output("out", out_desc)), qweight(input("qweight", qweight_desc)),
      scales(input("scales", scales_desc)), zeros(input("zeros", zeros_desc)),
      g_idx(input("g_idx", g_idx_desc, gptq ? kRequired : kOptional)) {
    scales.require_dtype(kNarrowFloats);
    scales.require_rank(2);
    for (const Operand *words : {&qweight, &zeros}) {
        words->require_dtype({INFINI_DTYPE_I32, INFINI_DTYPE_U32});
        words->require_rank(2);
    }
    const int64_t columns = scales.shape[1];
    if (gptq) {
        g_idx.require_dtype({INFINI_DTYPE_I32});
        g_idx.require_rank(1);
        qweight.require_shape({divide_up(g_idx.count, kNibbles), columns},
                              qweight.shape[1] == columns ? g_idx : scales);
    } else {
        require(columns % kNibbles == 0, kBadShape,
                "scales has shape {}, expected a multiple of {} columns", scales.shape, kNibbles);
        qweight.require_shape({qweight.shape[0], columns / kNibbles}, scales);
    }
    const Operand &rows_from = gptq ? g_idx : qweight;
    const int64_t rows = rows_from.shape[0];
    require(rows == 0 || groups() > 0, kBadShape, "scales has shape {}, expected a group or more",
            scales.shape);
    require(gptq || rows == 0 || rows % groups() == 0, kBadShape,
            "scales has shape {}, expected a number of groups that divides the {} rows of qweight",
            scales.shape, rows);
    zeros.require_shape({groups(), divide_up(columns, kNibbles)}, scales);
    out.require_dtype_of(scales);
    out.require_shape({rows, columns}, out.length(-1) == columns ? rows_from : scales);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateDequantizeAWQDescriptor(infiniopHandle_t handle,
                                                     InfiniopDescriptor **desc, Desc out,
                                                     Desc qweight, Desc scales, Desc zeros) {
    return create<Int4Plan>("dequantize_awq", handle, desc, out, qweight, scales, zeros, Desc{},
                            false);
}
infiniStatus_t infiniopDequantizeAWQ(InfiniopDescriptor *desc, void *workspace, size_t size,
                                     void *out, const void *qweight, const void *scales,
                                     const void *zeros, void *stream) {
    const void *no_g_idx = nullptr;
    return run<Int4Plan>("dequantize_awq", desc, workspace, size, stream, out, qweight, scales,
                         zeros, no_g_idx);
}

infiniStatus_t infiniopCreateDequantizeGPTQDescriptor(infiniopHandle_t handle,
                                                      InfiniopDescriptor **desc, Desc out,
                                                      Desc qweight, Desc scales, Desc zeros,
                                                      Desc g_idx) {
    return create<Int4Plan>("dequantize_gptq", handle, desc, out, qweight, scales, zeros, g_idx,
                            true);
}
infiniStatus_t infiniopDequantizeGPTQ(InfiniopDescriptor *desc, void *workspace, size_t size,
                                      void *out, const void *qweight, const void *scales,
                                      const void *zeros, const void *g_idx, void *stream) {
    return run<Int4Plan>("dequantize_gptq", desc, workspace, size, stream, out, qweight, scales,
                         zeros, g_idx);
}
