// A plan is an operator's arguments, checked. Its constructor is the only place that decides what
// is valid; a backend may decline a plan, but never redefines that.
//
// A plan type derives from Plan, declares its tensors in the order of the run call, and adds:
//   struct Args        the run call's arguments: data pointers first, in that order, then the rest
//   check(const Args&) optionally, the rules on run-time parameters
#pragma once

#include "core/operand.h"

#include <vector>

namespace infiniop {

class Plan {
public:
    virtual ~Plan() = default;

    template <class Args>
    void check(const Args &) const {}

    // Checks the data pointers, one for each declared tensor: null, alignment and overlap.
    void check_memory(const void *const *data, const void *workspace, size_t workspace_bytes) const;
    bool writes_nothing() const;

protected:
    Operand input(const char *name, infiniopTensorDescriptor_t tensor);
    Operand output(const char *name, infiniopTensorDescriptor_t tensor);
    // Lets `out` be the very same memory as `in`, where their layouts are the same.
    void allow_in_place(const Operand &out, const Operand &in);

private:
    struct Slot {
        Operand operand;
        bool written;
        uint32_t may_equal = 0; // a bit for each slot
    };

    Operand declare(const char *name, infiniopTensorDescriptor_t tensor, bool written);
    size_t slot_of(const Operand &operand) const;

    std::vector<Slot> slots_;
};

} // namespace infiniop
