#pragma once

#include "core/plan.h"

namespace infiniop {

// Dup and Rearrange are the case of one shape and one dtype, which needs no workspace.
struct CopyPlan : Plan {
    using Args = OneInput;
    enum Form { kCpy, kDup, kRearrange };
    CopyPlan(Desc dst, Desc src, Form form);

    Operand dst, src;
};

struct RepeatPlan : Plan {
    using Args = OneInput;
    RepeatPlan(Desc y, Desc x);

    Operand y, x;
};

struct ConcatPlan : Plan {
    using Args = TwoInputs;
    ConcatPlan(Desc y, Desc a, Desc b, int axis);

    Operand y, a, b;
    int axis; // from the front
};

struct PadPlan : Plan {
    using Args = OneInput;
    enum Mode { kConstant, kReflect, kReplicate, kCircular };
    PadPlan(Desc y, Desc x, const void *pad, size_t pad_size, const char *mode, double value);

    Operand y, x;
    Dims before; // the leading margin of each axis
    Mode mode;
    double value;
};

struct AccPlan : Plan {
    using Args = TwoInputs;
    AccPlan(Desc y, Desc a, Desc b, const ptrdiff_t *strides, size_t offset);

    Operand y, a, b;
    Tensor window; // within a dense y
    int64_t offset;
};

} // namespace infiniop
