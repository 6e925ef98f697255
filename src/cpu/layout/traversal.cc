#include "cpu/layout/traversal.h"

namespace infiniop::cpu {

Traversal::Traversal(const CpuBackend &backend, Loop loop, double item_bytes)
    : Traversal(backend.team_for(loop.count(), loop.count() * item_bytes), loop, item_bytes) {}

Traversal::Traversal(Team team, Loop loop, double item_bytes)
    : team_(team), loop_(std::move(loop)) {
    const int64_t rows = std::max<int64_t>(loop_.rows().length, 1);
    const int64_t columns = std::max<int64_t>(loop_.columns().length, 1);
    if (loop_.wants_tiles()) {
        // The cache lines under a tile's columns stay in the first two levels while its rows pass.
        tile_rows_ = 64;
        tile_columns_ = rows < 16 ? 512 : 64;
    } else {
        // Enough tiles for the team's ranges to come out even; small items go in whole cache lines.
        const int64_t tiles = team_.size() > 1 ? 4 * team_.ranges() : 1;
        const int64_t grain = item_bytes < 1024 || columns >= 64 * team_.ranges() ? 64 : 1;
        const int64_t items = divide_up(std::max<int64_t>(loop_.count(), 1), tiles);
        const int64_t pieces = std::min<int64_t>(divide_up(columns, items), team_.ranges());
        tile_columns_ = divide_up(divide_up(columns, pieces), grain) * grain;
        tile_rows_ = divide_up(items, columns);
    }
    tiles_down_ = divide_up(loop_.rows().length, tile_rows_);
    tiles_across_ = divide_up(loop_.columns().length, tile_columns_);
    tiles_ = loop_.planes() * tiles_down_ * tiles_across_;
}

} // namespace infiniop::cpu
