// The calls in which the fuzzer has found faults. Some of those only show under a sanitizer.
#include "owned.h"

namespace {

// The rows of an empty tensor had offsets, which were added to its NULL.
void empty_factors_may_be_null(infiniopHandle_t handle) {
    for (size_t rows : {2, 40}) {
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateMulMatDescriptor(handle, &desc, Described({2, rows, 3}),
                                          Described({2, 3, 0}), Described({2, rows, 0}),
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

int main() { empty_factors_may_be_null(Threads(2)); }
