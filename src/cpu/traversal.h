// Walks a Loop on a team of threads.
#pragma once

#include "core/loop.h"
#include "cpu/backend.h"
#include "cpu/row_kernels.h"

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

inline Pointers advanced(Pointers at, const Loop::Offsets &steps, int64_t count = 1) {
    for (int i = 0; i < Loop::kMaxOperands; ++i)
        at[i] += steps[i] * count;
    return at;
}

class Traversal {
public:
    // An item takes about as long as streaming `item_bytes`.
    Traversal(const CpuBackend &backend, Loop loop, double item_bytes);
    // On the calling thread alone.
    explicit Traversal(Loop loop) : Traversal(Team(1), std::move(loop)) {}

    // The bytes between an operand's items in a run.
    int64_t step(int operand) const { return loop_.columns().steps[operand]; }

    // Calls body(pointers, count) for runs of items that together are the whole loop.
    template <class Body>
    void for_each_run(const Pointers &base, const Body &body) const {
        const Loop::Axis &rows = loop_.rows(), &columns = loop_.columns();
        team_.for_ranges(
            loop_.planes() * tiles_down_ * tiles_across_, [&](int64_t begin, int64_t end, int) {
                Pointers plane = base;
                int64_t index = 0, row = 0, column = 0;
                if (begin > 0) {
                    index = begin / tiles_across_ / tiles_down_;
                    row = begin / tiles_across_ % tiles_down_ * tile_rows_;
                    column = begin % tiles_across_ * tile_columns_;
                }
                for (int64_t tile = begin; tile < end; ++tile, column += tile_columns_) {
                    if (column >= columns.length) column = 0, row += tile_rows_;
                    if (row >= rows.length) row = 0, ++index;
                    if (index > 0 && (tile == begin || row + column == 0))
                        plane = advanced(base, loop_.plane_offsets(index));
                    const Pointers corner = advanced(plane, columns.steps, column);
                    const int64_t count = std::min(tile_columns_, columns.length - column);
                    for (int64_t r = row; r < std::min(row + tile_rows_, rows.length); ++r)
                        body(advanced(corner, rows.steps, r), count);
                }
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
};

} // namespace infiniop::cpu
