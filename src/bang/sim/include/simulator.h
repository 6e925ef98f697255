// What the simulator has beyond BANG C and CNRT: its counters, and the targets of the build's
// rewriting of the syntax that a host compiler lacks.
#pragma once

#include "cnrt.h"

#include <stdint.h>

#include <functional>

#pragma GCC visibility push(default)
namespace infiniop::sim {

// What kernels have done, summed over their tasks. A barrier counts once for its job.
struct Counts {
    uint64_t global_bytes_read, global_bytes_written, vector_instructions, barriers;
};

// The counts since the previous call.
Counts take_counts();

enum class Space { kNram, kSram, kGdram };

void *declare(Space space, const char *name, size_t bytes);

// `__nram__ T name[n];` and `__mlu_shared__ T name[n];` become references to this.
template <class Array>
Array &declare(Space space, const char *name) {
    return *static_cast<Array *>(declare(space, name, sizeof(Array)));
}

void enqueue_kernel(int architecture, cnrtDim3_t tasks, cnrtFunctionType_t type, cnrtQueue_t queue,
                    std::function<void()> body);

// `kernel<<<tasks, type, queue>>>` becomes a call of this, with __BANG_ARCH__.
template <int architecture, class... Parameters>
auto launcher(void (*kernel)(Parameters...), cnrtDim3_t tasks, cnrtFunctionType_t type,
              cnrtQueue_t queue) {
    return [=](Parameters... arguments) {
        enqueue_kernel(architecture, tasks, type, queue, [=] { kernel(arguments...); });
    };
}

} // namespace infiniop::sim
#pragma GCC visibility pop
