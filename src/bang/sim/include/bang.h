// The simulator's stand-in for BANG C's header. Include host headers before it.
#pragma once

#include "cards.h"
#include "intrinsics.h"
#include "simulator.h"

using namespace infiniop::sim::intrinsics;

#define __MLU_NRAM_SIZE__ (::infiniop::sim::card_for(__BANG_ARCH__).nram_bytes >> 10)

#define __mlu_global__
#define __mlu_func__ inline

#define taskIdX (::infiniop::sim::task_place().x)
#define taskIdY (::infiniop::sim::task_place().y)
#define taskIdZ (::infiniop::sim::task_place().z)
#define taskDimX (::infiniop::sim::grid_size().x)
#define taskDimY (::infiniop::sim::grid_size().y)
#define taskDimZ (::infiniop::sim::grid_size().z)

// What device code cannot count on.
#undef INT64_MAX
#undef INT64_MIN
#undef UINT64_MAX
#pragma GCC poison double long int64_t uint64_t INT64_MAX INT64_MIN UINT64_MAX
#pragma GCC poison size_t ssize_t ptrdiff_t intptr_t uintptr_t intmax_t uintmax_t
#pragma GCC poison new malloc throw virtual
