// Applies an element-wise kernel over tensors of any strides and types. A run that is not dense in
// the kernel's type passes through a block on the stack.
#pragma once

#include "cpu/layout/transfer.h"
#include "cpu/layout/traversal.h"

namespace infiniop::cpu {

class Map {
public:
    struct Function {
        MapFn kernel;
        infiniDtype_t dtype;
        Coefficients coefficients = {};
        double cost = 1; // in time, against moving the same bytes
    };

    // The output comes first, and one or two inputs tile it.
    Map(const CpuBackend &backend, Function function, std::initializer_list<Tensor> tensors);

    void operator()(void *out, const void *a, const void *b = nullptr) const;

private:
    void run_staged(const Pointers &at, int64_t count) const;

    Function function_;
    Traversal traversal_;
    std::vector<Transfer> transfers_; // for each operand
    bool direct_ = true, stream_;
};

} // namespace infiniop::cpu
