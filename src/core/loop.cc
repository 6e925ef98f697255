#include "core/loop.h"

#include <cstdlib>

namespace infiniop {
namespace {

// An axis that some tensor tiles becomes two: the copies, and the tile.
std::vector<Loop::Axis> tiled_axes(const Dims &shape, std::initializer_list<Tensor> tensors) {
    std::vector<Loop::Axis> axes;
    for (int axis = -shape.size(); axis < 0; ++axis) {
        if (shape[axis] == 0) return {{0, {}}};
        int64_t tile = shape[axis];
        for (const Tensor &tensor : tensors)
            if (tensor.length(axis) > 1) tile = std::min(tile, tensor.length(axis));
        Loop::Axis copies = {shape[axis] / tile, {}}, within = {tile, {}};
        int operand = 0;
        for (const Tensor &tensor : tensors) {
            const int64_t length = tensor.length(axis);
            within.steps[operand] = length > 1 ? tensor.strides[axis] * tensor.element_bytes : 0;
            copies.steps[operand] = length > tile ? within.steps[operand] * tile : 0;
            ++operand;
        }
        axes.insert(axes.end(), {copies, within});
    }
    return axes;
}

} // namespace

Loop::Loop(const Dims &shape, std::initializer_list<Tensor> tensors, Order order)
    : Loop(tiled_axes(shape, tensors), order) {}

Loop::Loop(const std::vector<Axis> &axes, Order order) {
    std::vector<Axis> sorted = axes;
    if (order == kAnyOrder)
        std::stable_sort(sorted.begin(), sorted.end(), [](const Axis &a, const Axis &b) {
            return std::abs(a.steps[0]) > std::abs(b.steps[0]);
        });
    merge(sorted);
    if (order == kAnyOrder) arrange_plane();
    for (size_t axis = 0; axis + 2 < axes_.size(); ++axis)
        planes_ *= axes_[axis].length;
}

void Loop::merge(const std::vector<Axis> &axes) {
    for (const Axis &inner : axes) {
        if (inner.length == 1) continue;
        bool continues = !axes_.empty();
        for (int i = 0; i < kMaxOperands && continues; ++i)
            continues = axes_.back().steps[i] == inner.steps[i] * inner.length;
        if (continues)
            axes_.back() = {axes_.back().length * inner.length, inner.steps};
        else
            axes_.push_back(inner);
    }
    while (axes_.size() < 2)
        axes_.insert(axes_.begin(), {1, {}});
}

void Loop::arrange_plane() {
    // Starting a run costs as much as moving this many elements one by one.
    constexpr int64_t kShortRun = 8, kCacheLine = 64;
    const auto row_axis = axes_.end() - 2;
    if (columns().length < kShortRun && rows().length >= 4 * kShortRun) {
        std::swap(*row_axis, axes_.back());
        wants_tiles_ = true;
        return;
    }
    for (int i = 1; i < kMaxOperands; ++i) {
        if (std::abs(columns().steps[i]) < kCacheLine) continue;
        const auto near = std::find_if(axes_.begin(), row_axis + 1, [&](const Axis &axis) {
            return axis.steps[i] != 0 && std::abs(axis.steps[i]) < kCacheLine;
        });
        if (near > row_axis) continue;
        std::rotate(near, near + 1, row_axis + 1);
        wants_tiles_ = true;
        return;
    }
}

std::optional<Loop> Loop::reshaping(const Tensor &first, const Tensor &second) {
    std::vector<Axis> sides[] = {Loop(first.shape, {first}, kRowMajor).axes_,
                                 Loop(second.shape, {second}, kRowMajor).axes_};
    std::vector<Axis> axes;
    // From the inside out, the shorter of the two axes has to be a whole part of the longer.
    for (int64_t left = first.count; left > 1; left /= axes.front().length) {
        const int64_t length = std::min(sides[0].back().length, sides[1].back().length);
        axes.insert(axes.begin(), {length, {sides[0].back().steps[0], sides[1].back().steps[0]}});
        for (std::vector<Axis> &side : sides) {
            if (side.back().length % length) return std::nullopt;
            side.back() = {side.back().length / length, {side.back().steps[0] * length}};
            if (side.back().length == 1) side.pop_back();
        }
    }
    if (first.empty()) axes = {{0, {}}};
    return Loop(axes, kAnyOrder);
}

Loop::Offsets Loop::plane_offsets(int64_t plane) const {
    Offsets offsets = {};
    for (size_t axis = axes_.size() - 2; plane > 0; plane /= axes_[axis].length) {
        --axis;
        for (int i = 0; i < kMaxOperands; ++i)
            offsets[i] += plane % axes_[axis].length * axes_[axis].steps[i];
    }
    return offsets;
}

} // namespace infiniop
