#include "ops/copy.h"

#include "ops/entry_points.h"

#include <cmath>
#include <cstring>

namespace infiniop {
namespace {

PadPlan::Mode parse_mode(const char *name) {
    static constexpr std::string_view kNames[] = {"constant", "reflect", "replicate", "circular"};
    if (!name) return PadPlan::kConstant;
    const auto found = std::find(std::begin(kNames), std::end(kNames), name);
    require(found != std::end(kNames), kBadParam,
            "mode is \"{}\", expected constant, reflect, replicate or circular", name);
    return PadPlan::Mode(found - kNames);
}

int64_t widest_margin(PadPlan::Mode mode, int64_t length) {
    if (mode == PadPlan::kReflect) return std::max<int64_t>(length - 1, 0);
    if (mode == PadPlan::kCircular) return length;
    return mode == PadPlan::kReplicate && length == 0 ? 0 : INT32_MAX;
}

Tensor window_of(const Operand &y, const Operand &b, const ptrdiff_t *strides) {
    b.require_rank(0, y.rank());
    const Tensor dense(y.shape, y.dtype);
    Dims steps;
    for (int axis = 0; axis < b.rank(); ++axis)
        steps.push_back(strides ? strides[axis] : dense.strides[axis - b.rank()]);
    return {b.shape, steps, y.dtype};
}

} // namespace

CopyPlan::CopyPlan(Desc dst_desc, Desc src_desc, Form form)
    : dst(output(form == kDup ? "y" : "dst", dst_desc, kMayBePacked)),
      src(input(form == kDup ? "x" : "src", src_desc,
                form == kCpy ? kMayBePacked : kMayBeQuantized)) {
    if (form != kCpy) dst.require_like(src);
    if (dst.packed()) src.require_dtype({unpacked(dst.dtype)});
    if (src.packed()) dst.require_dtype({unpacked(src.dtype)});
    if (dst.packed() || src.packed())
        dst.require_shape_of(src);
    else if (src.quantized())
        dst.require_dtype(kFloats | DtypeSet{src.dtype});
    else if (kFloats.contains(src.dtype))
        dst.require_dtype(kNumbers | kWritableQuantized);
    else
        dst.require_dtype_for(src, kIntegers, kNumbers);
    require(dst.count == src.count, kBadShape,
            "dst has shape {}, expected {} elements since src has shape {}", dst.shape, src.count,
            src.shape);
    allow_in_place(dst, src);
}

RepeatPlan::RepeatPlan(Desc y_desc, Desc x_desc) : y(output("y", y_desc)), x(input("x", x_desc)) {
    y.require_dtype_of(x);
    x.require_tiles(y);
    allow_in_place(y, x);
}

ConcatPlan::ConcatPlan(Desc y_desc, Desc a_desc, Desc b_desc, int given_axis)
    : y(output("y", y_desc)), a(input("a", a_desc)), b(input("b", b_desc)),
      axis(a.checked_axis(given_axis)) {
    b.require_dtype_of(a);
    y.require_dtype_of(a);
    b.require_rank(a.rank());
    Dims shape = a.shape;
    shape[axis] = b.shape[axis];
    b.require_shape(shape, a);
    shape[axis] += a.shape[axis];
    y.require_shape(shape, a);
}

PadPlan::PadPlan(Desc y_desc, Desc x_desc, const void *pad, size_t pad_size, const char *mode_name,
                 double fill)
    : y(output("y", y_desc)), x(input("x", x_desc)), mode(parse_mode(mode_name)), value(fill) {
    x.require_dtype(kNumbers);
    y.require_dtype_of(x);
    int margins[kMaxRank][2] = {};
    require(pad_size % sizeof margins[0] == 0 && pad_size <= x.rank() * sizeof margins[0],
            kBadParam,
            "pad_size is {}, expected the bytes of at most {} pairs of int since x has shape {}",
            pad_size, x.rank(), x.shape);
    if (pad_size) std::memcpy(margins, non_null(pad, "pad"), pad_size);

    Dims shape = x.shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
        const auto &pair = margins[x.rank() - 1 - axis];
        const int64_t most = widest_margin(mode, x.shape[axis]);
        for (int margin : pair) {
            require(margin >= 0 && margin <= most, kBadParam,
                    "pad holds {} for axis {}, expected 0 to {} in this mode since x has shape {}",
                    margin, axis, most, x.shape);
            shape[axis] += margin;
        }
        before.push_back(pair[0]);
    }
    y.require_shape(shape, x);
    if (mode == kConstant && kIntegers.contains(x.dtype))
        require(value == std::trunc(value) && holds(x.dtype, value), kBadParam,
                "value is {}, expected one that {} holds", value, x.dtype);
}

AccPlan::AccPlan(Desc y_desc, Desc a_desc, Desc b_desc, const ptrdiff_t *strides, size_t start)
    : y(output("y", y_desc)), a(input("a", a_desc)), b(input("b", b_desc)),
      window(window_of(a, b, strides)), offset(int64_t(start)) {
    a.require_dtype(kNumbers);
    b.require_dtype_of(a);
    y.require_like(a);
    require(b.count <= a.count, kBadShape,
            "b has shape {}, expected at most {} elements since a has shape {}", b.shape, a.count,
            a.shape);
    const int64_t first = window.bytes.begin / a.element_bytes,
                  end = window.bytes.end / a.element_bytes;
    require(start <= size_t(a.count) && offset + first >= 0 && offset + end <= a.count, kBadParam,
            "the window has offset {}, shape {} and strides {}, expected it within the {} elements "
            "of a",
            offset, b.shape, window.strides, a.count);
    allow_in_place(y, a);
}

} // namespace infiniop

using namespace infiniop;

INFINIOP_OPERATOR_1(Dup, "dup", CopyPlan, CopyPlan::kDup)
INFINIOP_OPERATOR_1(Cpy, "cpy", CopyPlan, CopyPlan::kCpy)
INFINIOP_OPERATOR_1(Repeat, "repeat", RepeatPlan)

infiniStatus_t infiniopCreateRearrangeDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                                 Desc dst, Desc src) {
    return create<CopyPlan>("rearrange", handle, desc, dst, src, CopyPlan::kRearrange);
}
infiniStatus_t infiniopRearrange(InfiniopDescriptor *desc, void *dst, const void *src,
                                 void *stream) {
    return run<CopyPlan>("rearrange", desc, nullptr, 0, stream, dst, src);
}

infiniStatus_t infiniopCreateConcatDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                              Desc y, Desc a, Desc b, int axis) {
    return create<ConcatPlan>("concat", handle, desc, y, a, b, axis);
}
INFINIOP_RUN_2(Concat, "concat", ConcatPlan)

infiniStatus_t infiniopCreatePadDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                           Desc y, Desc x, void *pad, size_t pad_size,
                                           const char *mode, double value) {
    return create<PadPlan>("pad", handle, desc, y, x, pad, pad_size, mode, value);
}
INFINIOP_RUN_1(Pad, "pad", PadPlan)

infiniStatus_t infiniopCreateAccDescriptor(infiniopHandle_t handle, InfiniopDescriptor **desc,
                                           Desc y, Desc a, Desc b, const ptrdiff_t *strides,
                                           size_t offset) {
    return create<AccPlan>("acc", handle, desc, y, a, b, strides, offset);
}
INFINIOP_RUN_2(Acc, "acc", AccPlan)
