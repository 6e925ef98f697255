#include "ops/sequence.h"

#include "ops/entry_points.h"

#include <cmath>

namespace infiniop {
namespace {

struct Range {
    double start, stop, step;
    int64_t length;
};

Range checked_range(infiniDtype_t dtype, double start, double stop, double step) {
    require(kNumbers.contains(dtype), kBadDtype, "y has dtype {}, expected {}", dtype, kNumbers);
    const bool narrow = kNarrowFloats.contains(dtype), whole = kIntegers.contains(dtype);
    const auto rounded = [=](double value) { return narrow ? double(float(value)) : value; };
    const auto checked = [&](const char *name, double value, bool must_be_whole) {
        require(std::isfinite(rounded(value)), kBadParam, "{} is {}, expected a finite {}", name,
                value, narrow ? "F32" : "value");
        require(!must_be_whole || value == std::trunc(value), kBadParam,
                "{} is {}, expected a whole number since y has dtype {}", name, value, dtype);
        return rounded(value);
    };
    Range range = {checked("start", start, whole), checked("stop", stop, false),
                   checked("step", step, whole), 0};
    require(range.step != 0, kBadParam, "step is {}, expected one that is not 0{}", step,
            narrow ? " in F32" : "");

    // Where F32's difference would overflow, F64's is as good as any.
    const double exact_span = range.stop - range.start;
    const double span = std::isfinite(rounded(exact_span)) ? rounded(exact_span) : exact_span;
    const double length = std::max(std::ceil(rounded(span / range.step)), 0.0);
    require(length <= double(INFINIOP_MAX_EXTENT), kBadParam,
            "step is {}, expected one that gives at most 2^56 values from {} to {}", step, start,
            stop);
    range.length = int64_t(length);
    if (whole && length > 0) {
        const double travel = (length - 1) * step;
        for (double value : {start, start + travel})
            require(holds(dtype, value) && std::abs(value) <= 0x1p53 && std::abs(travel) <= 0x1p53,
                    kBadParam, "the range reaches {}, expected values that {} holds, within 2^53",
                    value, dtype);
    }
    return range;
}

} // namespace

ArangePlan::ArangePlan(Desc y_desc, double from, double to, double by) : y(output("y", y_desc)) {
    const Range range = checked_range(y.dtype, from, to, by);
    start = range.start;
    stop = range.stop;
    step = range.step;
    require(y.shape == Dims{range.length}, kBadShape,
            "y has shape {}, expected [{}] for the range from {} to {} by {}", y.shape,
            range.length, from, to, by);
}

TimestepEmbeddingPlan::TimestepEmbeddingPlan(Desc y_desc, Desc t_desc, double period)
    : y(output("y", y_desc)), t(input("t", t_desc)), max_period(period) {
    t.require_dtype(kNumbers);
    y.require_dtype(kFloats);
    t.require_rank(0, kMaxRank - 1);
    y.require_shape(t.shape.with(y.length(-1)), t);
    require(y.shape[-1] >= 1 && y.shape[-1] <= INFINIOP_MAX_RESIZED_LENGTH, kBadShape,
            "y has shape {}, expected a dim of 1 to {}", y.shape, INFINIOP_MAX_RESIZED_LENGTH);
    require(period >= 1 && std::isfinite(period), kBadParam,
            "max_period is {}, expected a finite value of 1 or more", period);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopGetArangeLength(infiniDtype_t dtype, double start, double stop, double step,
                                       size_t *length) {
    return guard("arange", [&] {
        const DefaultFloatMode mode;
        *non_null(length, "length") = checked_range(dtype, start, stop, step).length;
    });
}

infiniStatus_t infiniopCreateArangeDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                              Desc y, double start, double stop, double step) {
    return create<ArangePlan>("arange", handle, desc, y, start, stop, step);
}
infiniStatus_t infiniopArange(InfiniopDescriptor *desc, void *workspace, size_t size, void *y,
                              void *stream) {
    return run<ArangePlan>("arange", desc, workspace, size, stream, y);
}

infiniStatus_t infiniopCreateTimestepEmbeddingDescriptor(infiniopHandle_t handle,
                                                         InfiniopDescriptor **desc, Desc y, Desc t,
                                                         double max_period) {
    return create<TimestepEmbeddingPlan>("timestep_embedding", handle, desc, y, t, max_period);
}
INFINIOP_RUN_1(TimestepEmbedding, "timestep_embedding", TimestepEmbeddingPlan)
