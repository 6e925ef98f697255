// The index space that a few tensors share, with as few axes as their strides allow.
#pragma once

#include "core/tensor.h"

#include <array>
#include <optional>
#include <vector>

namespace infiniop {

class Loop {
public:
    static constexpr int kMaxOperands = 3;
    using Offsets = std::array<int64_t, kMaxOperands>; // in bytes, one for each operand

    struct Axis {
        int64_t length;
        Offsets steps;
    };

    enum Order { kAnyOrder, kRowMajor };

    // Each tensor tiles `shape`, with the last axes aligned. Those that repeat along an axis with
    // a length above 1 agree on that length. The first tensor's layout decides kAnyOrder.
    Loop(const Dims &shape, std::initializer_list<Tensor> tensors, Order order = kAnyOrder);
    // `axes` are outermost first.
    Loop(const std::vector<Axis> &axes, Order order);

    // Pairs the elements of two tensors of one count in row-major order, if a loop can.
    static std::optional<Loop> reshaping(const Tensor &first, const Tensor &second);

    // A loop is some planes, each of rows() by columns().
    int64_t planes() const { return planes_; }
    const Axis &rows() const { return axes_[axes_.size() - 2]; }
    const Axis &columns() const { return axes_.back(); }
    int64_t count() const { return planes_ * rows().length * columns().length; }
    Offsets plane_offsets(int64_t plane) const;

    // Whether some operand's memory runs down the rows, so that it takes square tiles to use all of
    // each cache line.
    bool wants_tiles() const { return wants_tiles_; }

private:
    void merge(const std::vector<Axis> &axes);
    void arrange_plane();

    std::vector<Axis> axes_; // two or more
    int64_t planes_ = 1;
    bool wants_tiles_ = false;
};

} // namespace infiniop
