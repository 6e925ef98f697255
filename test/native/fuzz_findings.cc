// The calls in which the fuzzer has found faults. Some of those only show under a sanitizer.
#include "check.h"

#include <infiniop.h>

#include <memory>
#include <vector>

namespace {

auto layout(std::vector<size_t> shape, infiniDtype_t dtype = INFINI_DTYPE_F32) {
    infiniopTensorDescriptor_t desc;
    OK(infiniopCreateTensorDescriptor(&desc, shape.size(), shape.data(), nullptr, dtype));
    return std::shared_ptr<InfiniopTensorDescriptor>(desc, infiniopDestroyTensorDescriptor);
}

std::vector<char> workspace_of(infiniopOperatorDescriptor_t desc) {
    size_t bytes;
    OK(infiniopGetWorkspaceSize(desc, &bytes));
    return std::vector<char>(bytes);
}

// The rows of an empty tensor had offsets, which were added to its NULL.
void empty_factors_may_be_null(infiniopHandle_t handle) {
    for (size_t rows : {2, 40}) {
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateMulMatDescriptor(handle, &desc, layout({2, rows, 3}).get(),
                                          layout({2, 3, 0}).get(), layout({2, rows, 0}).get(),
                                          INFINIOP_ACTIVATIONS_F32));
        std::vector<char> workspace = workspace_of(desc);
        std::vector<float> y(2 * rows * 3, 1);
        OK(infiniopMulMat(desc, workspace.data(), workspace.size(), y.data(), nullptr, nullptr,
                          nullptr));
        CHECK(y == std::vector<float>(y.size(), 0));
        OK(infiniopDestroyDescriptor(desc));
    }
}

} // namespace

int main() {
    infiniopHandle_t handle;
    OK(infiniopCreateHandle(&handle));
    empty_factors_may_be_null(handle);
    OK(infiniopDestroyHandle(handle));
}
