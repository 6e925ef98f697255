// The simulator's stand-in for BANG C's header. Include host headers before it.
#pragma once

#include "intrinsics.h"
#include "simulator.h"

using namespace infiniop::sim::intrinsics;

#define __mlu_global__
#define __mlu_func__ inline

#define taskIdX (::infiniop::sim::task_place().x)
#define taskIdY (::infiniop::sim::task_place().y)
#define taskIdZ (::infiniop::sim::task_place().z)
#define taskDimX (::infiniop::sim::grid_size().x)
#define taskDimY (::infiniop::sim::grid_size().y)
#define taskDimZ (::infiniop::sim::grid_size().z)

// What device code cannot count on.
#pragma GCC poison double new malloc throw virtual
