// x goes to its place in y. Then the margins grow round it, an axis at a time from the last: each
// is a copy of a view of what y holds so far, or of the constant.
#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "ops/copy.h"

namespace infiniop::cpu {
namespace {

struct Margin {
    Copy copy;
    int64_t to, from; // in elements of y
};

// The index in x that a margin starts from, and which way it moves.
struct Source {
    int64_t start, direction;
};

Source source_of(PadPlan::Mode mode, bool leading, int64_t width, int64_t length) {
    switch (mode) {
    case PadPlan::kReflect: return {leading ? width : length - 2, -1};
    case PadPlan::kCircular: return {leading ? length - width : 0, 1};
    default: return {leading ? 0 : length - 1, 0};
    }
}

} // namespace

Kernel<PadPlan> CpuBackend::prepare(const PadPlan &plan) const {
    const Tensor &y = plan.y;
    const bool constant = plan.mode == PadPlan::kConstant;
    struct alignas(8) {
        std::byte bytes[8];
    } value = {};
    Transfer(isa_, y.dtype, INFINI_DTYPE_F64)({value.bytes, 0}, {pointers(&plan.value)[0], 0}, 1);

    int64_t interior = 0;
    for (int axis = 0; axis < y.rank(); ++axis)
        interior += plan.before[axis] * y.strides[axis];

    std::vector<Margin> margins;
    Dims filled = plan.x.shape;
    int64_t corner = interior;
    for (int axis = y.rank() - 1; axis >= 0; --axis) {
        const int64_t length = plan.x.shape[axis], stride = y.strides[axis];
        for (const bool leading : {true, false}) {
            const int64_t width =
                leading ? plan.before[axis] : y.shape[axis] - length - plan.before[axis];
            if (width == 0) continue;
            filled[axis] = width;
            const Source source = source_of(plan.mode, leading, width, length);
            Dims strides = y.strides;
            strides[axis] *= source.direction;
            const Tensor from = constant ? Tensor({}, y.dtype) : Tensor(filled, strides, y.dtype);
            margins.push_back({Copy(*this, y.resized(filled), from),
                               corner + (leading ? -width : length) * stride,
                               corner + source.start * stride});
        }
        filled[axis] = y.shape[axis];
        corner -= plan.before[axis] * stride;
    }

    const Copy copy(*this, y.resized(plan.x.shape), plan.x);
    return {0, [=, &y](const OneInput &args, Launch) {
                copy(element_at(y, args.out, interior), args.in);
                for (const Margin &margin : margins)
                    margin.copy(element_at(y, args.out, margin.to),
                                constant ? value.bytes : element_at(y, args.out, margin.from));
            }};
}

} // namespace infiniop::cpu
