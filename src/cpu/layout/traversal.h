// Walks a Loop on a team of threads.
#pragma once

#include "core/loop.h"
#include "cpu/backend.h"

namespace infiniop::cpu {

// One for each operand of a loop. Inputs lose their constness here.
using Pointers = std::array<std::byte *, Loop::kMaxOperands>;

inline Pointers pointers(const void *first, const void *second = nullptr,
                         const void *third = nullptr) {
    const auto bytes = [](const void *data) {
        return static_cast<std::byte *>(const_cast<void *>(data));
    };
    return {bytes(first), bytes(second), bytes(third)};
}

inline Pointers advanced(const Pointers &at, const Loop::Offsets &steps, int64_t count = 1) {
    static_assert(Loop::kMaxOperands == 3);
    return {at[0] + steps[0] * count, at[1] + steps[1] * count, at[2] + steps[2] * count};
}

class Traversal {
public:
    // An item takes about as long as streaming `item_bytes`.
    Traversal(const CpuBackend &backend, Loop loop, double item_bytes);
    // A traversal on the calling thread alone.
    explicit Traversal(Loop loop) : Traversal(Team({1}), std::move(loop)) {}

    // The bytes between an operand's items in a run.
    int64_t step(int operand) const { return loop_.columns().steps[operand]; }
    // The bytes between an operand's runs in a tile.
    int64_t row_step(int operand) const { return loop_.rows().steps[operand]; }

    // Calls body(corner, rows, columns) for tiles that together are the whole loop.
    template <class Body>
    void for_each_tile(const Pointers &base, const Body &body) const {
        const Loop::Axis &rows = loop_.rows(), &columns = loop_.columns();
        team_.for_ranges(tiles_, [&](int64_t begin, int64_t end, int) {
            if (tiles_ == 1) return body(base, rows.length, columns.length);
            int64_t index = begin / tiles_across_ / tiles_down_,
                    row = begin / tiles_across_ % tiles_down_ * tile_rows_,
                    column = begin % tiles_across_ * tile_columns_;
            Pointers plane = base;
            for (int64_t tile = begin; tile < end; ++tile, column += tile_columns_) {
                if (column >= columns.length) {
                    column = 0;
                    row += tile_rows_;
                }
                if (row >= rows.length) {
                    row = 0;
                    ++index;
                }
                if (index > 0 && (tile == begin || row + column == 0))
                    plane = advanced(base, loop_.plane_offsets(index));
                body(advanced(advanced(plane, rows.steps, row), columns.steps, column),
                     std::min(tile_rows_, rows.length - row),
                     std::min(tile_columns_, columns.length - column));
            }
        });
    }

    // Calls body(pointers, count) for runs of items.
    template <class Body>
    void for_each_run(const Pointers &base, const Body &body) const {
        for_each_tile(base, [&](const Pointers &corner, int64_t rows, int64_t columns) {
            for (int64_t row = 0; row < rows; ++row)
                body(advanced(corner, loop_.rows().steps, row), columns);
        });
    }

    template <class Body>
    void for_each_item(const Pointers &base, const Body &body) const {
        for_each_run(base, [&](const Pointers &at, int64_t count) {
            for (int64_t i = 0; i < count; ++i)
                body(advanced(at, loop_.columns().steps, i));
        });
    }

private:
    Traversal(Team team, Loop loop, double item_bytes = 1);

    Team team_;
    Loop loop_;
    int64_t tile_rows_, tile_columns_;
    int64_t tiles_down_, tiles_across_; // of one plane
    int64_t tiles_;
};

} // namespace infiniop::cpu
