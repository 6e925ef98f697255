// The cards that the simulator can be.
#pragma once

#include <stddef.h>

namespace infiniop::sim {

struct Card {
    int architecture;
    size_t nram_bytes, sram_bytes;
    int clusters;   // fewer than the real card's, but enough that code which confuses them fails
    bool saturates; // whether arithmetic gives the largest float for an infinity
};

// The MLU370 and the MLU590. Sizes are from PG table 4.1 and saturation from DG 5.2.1, as
// intrinsics.def abbreviates them.
constexpr Card kCards[] = {{372, 768 << 10, 4096 << 10, 3, false},
                           {592, 512 << 10, 2048 << 10, 4, true}};

constexpr const Card &card_for(int architecture) { return kCards[architecture > 372]; }

} // namespace infiniop::sim
