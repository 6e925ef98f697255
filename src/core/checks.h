// The sets of extra rules that a handle can be told to enforce.
#pragma once

#include "core/plan.h"

namespace infiniop {

enum class Checks { kDefault, kGgmlCuda };

// Refuses a valid plan of the operator `op` if ggml's CUDA kernels could not run it.
void check_ggml_cuda(const char *op, const Plan &plan);

} // namespace infiniop
