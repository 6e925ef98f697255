// Runs a kernel's tasks, one at a time in a seeded order, and tells the intrinsics about the one
// that is running. The caller holds the simulator's lock.
#pragma once

#include "bang/sim/gdram.h"

#include <cards.h>
#include <simulator.h>

namespace infiniop::sim {

struct KernelLaunch {
    cnrtDim3_t tasks;
    cnrtFunctionType_t type;
    std::function<void()> body;
    const Card &card;
    uint64_t seed;
};

// Throws the first Fault of any task.
void run_grid(const KernelLaunch &launch, Gdram &gdram);

Counts &counts();

// The rest is for the running task.

// Every intrinsic starts with this. `name` goes into the message of a fault.
void begin_instruction(const char *name);
// Checks an operand's space, its bounds and for races, and returns where the host keeps it.
std::byte *access(Space space, const char *name, const void *address, size_t bytes, bool writes);
// Hides the start of a vector result from scalar loads, until the task's next instruction.
void withhold(void *result, size_t bytes);
const Card &running_card();
// Stands for what the hardware always does in the same way, but in one that we do not know.
uint64_t hardware_trait();
// Stands for what may differ each time.
uint64_t random_choice();

} // namespace infiniop::sim
