// A plan is an operator's arguments, checked. Its constructor is the only place that decides what
// is valid; a backend may decline a plan, but never redefines that.
//
// A plan type derives from Plan, declares its tensors in the order of the run call, and adds:
//   struct Args          the run call's arguments: the data pointers in that order, then the rest
//   check(args, memory)  optionally, the rules on run-time parameters
//   kCapturable = false  if `check` reads memory, since a graph checks only once
#pragma once

#include "core/operand.h"

#include <vector>

namespace infiniop {

class Plan;

using Desc = infiniopTensorDescriptor_t;

// The Args of most plans.
struct OneInput {
    void *out;
    const void *in;
};
struct TwoInputs {
    void *out;
    const void *a, *b;
};

// The memory of one run call.
struct CallMemory {
    // Refuses an array of parameters that the call would overwrite after checking it.
    void require_unwritten(const char *name, const void *array, size_t bytes) const;
    // For an output that is declared at its least size: refuses it if, at `bytes`, it meets
    // anything.
    void require_room(const Operand &out, int64_t bytes) const;

    const Plan &plan;
    const void *const *data; // a pointer for each declared tensor
    const void *workspace;
    size_t workspace_bytes;
};

class Plan {
public:
    static constexpr bool kCapturable = true;

    virtual ~Plan() = default;

    template <class Args>
    void check(const Args &, const CallMemory &) const {}

    // Checks the data pointers: null, alignment and overlap.
    void check_memory(const CallMemory &memory) const;
    bool writes_nothing() const;
    std::vector<Operand> operands() const;
    const Operand &operand(std::string_view name) const { return slots_[slot_of(name)].operand; }

protected:
    // kOptional lets the descriptor be NULL. The last two admit those types, and kMayBePacked both.
    enum Kind { kRequired, kOptional, kMayBeQuantized, kMayBePacked };
    Operand input(const char *name, infiniopTensorDescriptor_t tensor, Kind = kRequired);
    Operand output(const char *name, infiniopTensorDescriptor_t tensor, Kind = kRequired);
    // Lets `out` be the very same memory as `in`, where their layouts are the same.
    void allow_in_place(const Operand &out, const Operand &in);

private:
    friend struct CallMemory;
    struct Slot {
        Operand operand;
        Tensor storage;
        bool written;
        uint32_t may_equal = 0; // a bit for each slot
    };

    Operand declare(const char *name, infiniopTensorDescriptor_t tensor, Kind, bool written);
    size_t slot_of(std::string_view name) const;

    std::vector<Slot> slots_;
};

} // namespace infiniop
