// The BANG C intrinsics of the architecture __BANG_ARCH__, from the table in intrinsics.def.
#pragma once

#include <stdint.h>

// By default the oldest, whose code runs on each of the simulator's cards.
#ifndef __BANG_ARCH__
#define __BANG_ARCH__ 372
#endif

#pragma GCC visibility push(default)
namespace infiniop::sim {

struct Place {
    int x, y, z;
};
Place task_place();
Place grid_size();

inline namespace intrinsics {

// Storage only.
enum class half : uint16_t {};
enum class bfloat16_t : uint16_t {};

enum mluMemcpyDirection_t {
    GDRAM2NRAM,
    NRAM2GDRAM,
    GDRAM2SRAM,
    SRAM2GDRAM,
    NRAM2SRAM,
    SRAM2NRAM,
    NRAM2NRAM,
};

#define INFINISIM_FROM_372(declaration) declaration;
#if __BANG_ARCH__ >= 520
#define INFINISIM_FROM_520(declaration) declaration;
#else
#define INFINISIM_FROM_520(declaration)
#endif
#define INTRINSIC(architecture, source, declaration)                                               \
    static_assert(sizeof source > 1, "a row names its source");                                    \
    INFINISIM_FROM_##architecture(declaration)
#include "intrinsics.def"
#undef INTRINSIC

} // namespace intrinsics
} // namespace infiniop::sim
#pragma GCC visibility pop
