// Applies an element-wise kernel over tensors of any strides and types. A run that is not dense in
// the kernel's type passes through a block on the stack.
#pragma once

#include "cpu/layout/transfer.h"
#include "cpu/layout/traversal.h"
#include "cpu/ops/elementwise_kernels.h"

namespace infiniop::cpu {

class Map {
public:
    struct Function {
        MapFn kernel;
        infiniDtype_t dtype;
        Coefficients coefficients = {};
        Cost cost = Cost::kCheap;
    };

    // The output comes first, and one or two inputs tile it.
    Map(const CpuBackend &backend, Function function, std::initializer_list<Tensor> tensors);

    void operator()(void *out, const void *a, const void *b = nullptr) const;

private:
    void run_staged(const Pointers &at, int64_t count) const;

    Function function_;
    Traversal traversal_;
    std::vector<Transfer> transfers_; // for each operand
    bool direct_ = true, non_temporal_;
};

} // namespace infiniop::cpu
